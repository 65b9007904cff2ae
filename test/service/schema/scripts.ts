/** Statements that use every kind of schema, for the databases `name` and `root.name`. */
export function everyKind(
  name: string,
  { seriesViews = true } = {},
): { first: string[]; second: string[] }[] {
  const db = `root.${name}`;
  const tree = {
    first: [
      `CREATE DATABASE ${db} WITH DATA_REGION_GROUP_NUM=2`,
      `CREATE TIMESERIES ${db}.d.s(al) INT32 TAGS(a=1, b='it''s') ATTRIBUTES(unit=rpm)`,
      `CREATE ALIGNED TIMESERIES ${db}.g(x(xx) FLOAT TAGS(k=v), y INT64)`,
      `INSERT INTO ${db}.d(time, al) VALUES (1, 1), (2, 2)`,
      `INSERT INTO ${db}.g(time, x, y) ALIGNED VALUES (1, 1.1, 5)`,
      `CREATE DEVICE TEMPLATE ${name}_t (rpm INT32)`,
      `CREATE DEVICE TEMPLATE ${name}_gone ALIGNED (x INT32)`,
      `SET DEVICE TEMPLATE ${name}_t TO ${db}.m`,
      `SET DEVICE TEMPLATE ${name}_gone TO ${db}.n`,
      `CREATE TIMESERIES USING DEVICE TEMPLATE ON ${db}.m.a`,
      `INSERT INTO ${db}.m.b(time, rpm) VALUES (1, 1)`,
      `INSERT INTO ${db}.n.a(time, x) ALIGNED VALUES (1, 1)`,
      "FLUSH",
      `ALTER TIMESERIES ${db}.d.s SET DATA TYPE DOUBLE`,
    ],
    second: [
      `INSERT INTO ${db}.d(time, s) VALUES (3, 3.5)`,
      `ALTER TIMESERIES ${db}.d.s SET DATA TYPE TEXT`,
      `INSERT INTO ${db}.d(time, s) VALUES (4, 'x')`,
      `ALTER TIMESERIES ${db}.d.s RENAME a TO c`,
      `ALTER TIMESERIES ${db}.g.y UPSERT ALIAS=yy ATTRIBUTES(q=1)`,
      `ALTER TIMESERIES ${db}.g.x DROP k`,
      `ALTER TIMESERIES ${db}.g.x SET STORAGE_PROPERTIES ENCODING=PLAIN, COMPRESSOR=GZIP`,
      `ALTER DEVICE TEMPLATE ${name}_t ADD (note TEXT)`,
      `INSERT INTO ${db}.m.c(time, rpm, auto) VALUES (1, 1, 2.5)`,
      `DEACTIVATE DEVICE TEMPLATE FROM ${db}.m.b, ${db}.n.**`,
      `UNSET DEVICE TEMPLATE ${name}_gone FROM ${db}.n`,
      `DROP DEVICE TEMPLATE ${name}_gone`,
    ],
  };
  if (seriesViews) {
    tree.first.push(`CREATE VIEW ${db}.v(same, twice, gone) AS SELECT x, y * 2, y FROM ${db}.g`);
    tree.second.push(
      `ALTER VIEW ${db}.v.twice AS SELECT (y + 1) * 2 FROM ${db}.g`,
      `ALTER VIEW ${db}.v.twice ADD TAGS k=v`,
      `DELETE VIEW ${db}.v.gone`,
      `INSERT INTO ${db}.v(time, same) VALUES (2, 2.5)`,
    );
  }
  const table = {
    first: [
      `CREATE DATABASE ${name}`,
      `CREATE TABLE ${name}.t (time TIMESTAMP TIME COMMENT 'when', id TAG, model ATTRIBUTE, v INT32)`,
      `INSERT INTO ${name}.t(time, id, model, v) VALUES (1, 'a', 'm1', 1), (1, 'b', 'm2', 2)`,
      `CREATE VIEW ${name}.old (id TAG, n INT32 FIELD FROM rpm) AS ${db}.m.**`,
      "FLUSH",
      `ALTER TABLE ${name}.t ALTER COLUMN v SET DATA TYPE DOUBLE`,
    ],
    second: [
      `INSERT INTO ${name}.t(time, id, v) VALUES (2, 'a', 2.5)`,
      `ALTER TABLE ${name}.t ALTER COLUMN v SET DATA TYPE STRING`,
      `COMMENT ON TABLE ${name}.t IS 'all'`,
      `COMMENT ON COLUMN ${name}.t.v IS 'value'`,
      `DELETE DEVICES FROM ${name}.t WHERE id = 'b'`,
      `ALTER VIEW ${name}.old RENAME TO shown`,
      `ALTER VIEW ${name}.shown ADD COLUMN note TEXT FIELD`,
    ],
  };
  return [tree, table];
}
