import { afterAll, beforeAll, expect, test } from "vitest";
import { type Service, startService } from "../../support/service.ts";
import { seeded } from "../../unit/tsfile/samples.ts";
import { DAY, MINUTE, range } from "../write/support.ts";

const SEEDS = Number(process.env.STORAGE_SEEDS ?? 2);
const STEPS = 70;
const DEVICES = ["a", "b", "c", "d"];
const FIELDS = ["x", "y"];
/** Few enough for writes to collide, in three time partitions. */
const TIMES = range(24).map((at) => (at - 4) * 0.75 * DAY);

let service: Service;
beforeAll(async () => {
  service = await startService({
    secondIsolate: true,
    vars: { HEADRACE_LOG_REPLAY_MS: "0", HEADRACE_LOG_HOT_BYTES: "4000" },
  });
});
afterAll(() => service?.stop());

function treeDialect(name) {
  const database = `root.${name}`;
  return {
    database,
    run: (sql) => service.tree(sql),
    tablet: (device, timestamps, columns) => ({
      model: "tree",
      device: `${database}.${device}`,
      aligned: device < "c",
      timestamps,
      columns,
    }),
    deleteRows: (device, when) => `DELETE FROM ${database}.${device}.* WHERE ${when}`,
    dropField: (field) => `DELETE TIMESERIES ${database}.*.${field}`,
    async cells() {
      const { columns, rows } = await service.tree(`SELECT * FROM ${database}.*`);
      return rows.flatMap(([time, ...values]) =>
        values.map((value, at) => [`${columns[at + 1].name.split(".").slice(2)},${time}`, value]),
      );
    },
  };
}

function tableDialect(database) {
  return {
    database,
    run: (sql) => service.table(sql, database),
    tablet: (device, timestamps, columns) => ({
      model: "table",
      database,
      table: "t",
      timestamps,
      columns: [
        { name: "id", type: "STRING", category: "TAG", values: timestamps.map(() => device) },
        ...columns,
      ],
    }),
    deleteRows: (device, when) => `DELETE FROM t WHERE id = '${device}' AND ${when}`,
    dropField: (field) => `ALTER TABLE t DROP COLUMN ${field}`,
    async cells() {
      const { columns, rows } = await service.table("SELECT * FROM t", database);
      return rows.flatMap(([time, device, ...values]) =>
        values.map((value, at) => [`${device},${columns[at + 2].name},${time}`, value]),
      );
    },
  };
}

test.for(
  range(SEEDS, 1).flatMap((seed) => [
    { seed, dialect: "tree", make: treeDialect },
    { seed, dialect: "table", make: tableDialect },
  ]),
)("the service agrees with a map of cells: $dialect, seed $seed", async ({ seed, make }) => {
  const random = seeded(seed);
  const pick = (choices) => choices[random(choices.length)];
  const { database, run, tablet, deleteRows, dropField, cells } = make(`model${seed}`);
  const model = new Map();
  const forget = (goes) => {
    for (const key of model.keys()) if (goes(...key.split(","))) model.delete(key);
  };
  let counter = 0;

  const write = () => {
    const tablets = range(1 + random(3)).map(() => {
      const device = pick(DEVICES);
      const timestamps = range(1 + random(6)).map(() => pick(TIMES));
      const columns = FIELDS.map((name) => {
        const values = timestamps.map(() => (random(4) === 0 ? null : ++counter));
        for (const [row, value] of values.entries()) {
          if (value !== null) model.set(`${device},${name},${timestamps[row]}`, value);
        }
        return { name, type: "INT64", values };
      });
      return tablet(device, timestamps, columns);
    });
    return pick([service, service.second]).write(...tablets);
  };
  const remove = () => {
    const [target, start] = [pick(DEVICES), pick(TIMES)];
    const end = start + random(8) * DAY;
    forget((device, _, time) => device === target && start <= +time && +time <= end);
    return run(deleteRows(target, `time >= ${start} AND time <= ${end}`));
  };
  const drop = async () => {
    const target = pick(FIELDS);
    forget((_, field) => field === target);
    await run(dropField(target));
    await write();
  };
  const flush = () => run(`FLUSH ${database}`);
  const compact = () => run(`COMPACT ${database}`);
  const evict = () => service.evict();
  const wait = () => service.advanceClock(pick([1, 11]) * MINUTE);
  const steps = [write, write, write, write, write, remove, remove, drop, flush, flush, flush];
  steps.push(compact, evict, wait);

  await service[make === treeDialect ? "tree" : "table"](
    `CREATE DATABASE ${database} WITH (DATA_REGION_GROUP_NUM=2)`,
  );
  await write();
  for (const at of range(STEPS)) {
    const step = pick(steps);
    await step();
    const actual = new Map((await cells()).filter(([, value]) => value !== null));
    expect(actual, `step ${at}: ${step.name}`).toEqual(model);
  }
});
