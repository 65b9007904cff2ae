/** An IoTDB destination. It cannot digest, so its data comes here, a page at a time. */
import { fail, messageOf, quoted } from "../../core/errors.ts";
import { nodeOf, splitPath, textOf } from "../../core/path.ts";
import type { Scope } from "../../core/selection.ts";
import { type Category, cellAt, columnOf, type Rows } from "../../core/tablet.ts";
import type { TimeRange } from "../../core/time.ts";
import { TIME_MAX, TIME_MIN } from "../../core/time.ts";
import type { Tablets } from "../../core/verify/cells.ts";
import type { End } from "../../core/verify/compare.ts";
import { type Coverage, selectedScope } from "../../core/verify/compare.ts";
import {
  DigestSet,
  type Question,
  type SeriesName,
  tableDeviceName,
} from "../../core/verify/digest-set.ts";
import { quoteName, quoteString } from "../../formats/sql/print.ts";
import { encodeTablet } from "../../formats/tablet/binary.ts";
import { openSession, requestStatementId, type Session } from "../../formats/thrift/calls.ts";
import { quotePath } from "../../plugins/sinks/iotdb-thrift/catalog.ts";
import type { IotdbConfig } from "../../plugins/sinks/iotdb-thrift/config.ts";
import { Connection, printAddress } from "../../plugins/sinks/iotdb-thrift/connection.ts";
import { dialNodeSocket } from "../../plugins/sinks/iotdb-thrift/node-socket.ts";
import { IotdbSender } from "../../plugins/sinks/iotdb-thrift/sender.ts";
import { CODE, expectSuccess, failuresOf } from "../../plugins/sinks/iotdb-thrift/status.ts";
import { SinkError } from "../../plugins/sinks/sink.ts";
import { PAGE_ROWS, queryCall, type Table } from "./iotdb-query.ts";

type Listing = Map<string, string | null>[];
const ABSENT: readonly number[] = [CODE.noDatabase, CODE.noPath, CODE.noTable];

function listingOf({ timestamps, columns }: Table): Listing {
  return Array.from(
    timestamps,
    (_, row) => new Map(columns.map((it) => [it.name, cellAt(it, row) as string | null])),
  );
}

function within({ start, end }: TimeRange): string[] {
  return [
    ...(start > TIME_MIN ? [`time >= ${start}`] : []),
    ...(end < TIME_MAX ? [`time <= ${end}`] : []),
  ];
}

function conditionOf([tag, value]: readonly [string, string | null]): string {
  return `${quoteName(tag)} ${value === null ? "IS NULL" : `= ${quoteString(value)}`}`;
}

class IotdbReader {
  readonly #scope: Scope;
  readonly #query: (sql: string) => Promise<Table>;

  constructor(scope: Scope, query: (sql: string) => Promise<Table>) {
    this.#scope = scope;
    this.#query = query;
  }

  async tree(question: Question): Promise<DigestSet> {
    const digests = new DigestSet();
    const { only, range } = question;
    const named = only && "path" in only.device && [[only.device.path, only.column]];
    for await (const [path, name] of named || this.#series()) {
      for await (const rows of this.#seriesRows(path, name, range)) {
        digests.addRows({ path }, rows, [], question);
      }
    }
    return digests;
  }

  async table(question: Question): Promise<DigestSet> {
    const digests = new DigestSet();
    const { only } = question;
    const named = only && "table" in only.device && [[only.device.database, only.device.table]];
    for await (const [database, table] of named || this.#tables()) {
      await this.#addTable(digests, database, table, question);
    }
    return digests;
  }

  async *read({ device, column, ...range }: SeriesName & TimeRange): Tablets {
    if ("path" in device) {
      const sql = `SHOW DEVICES ${quotePath(splitPath(device.path))}`;
      const aligned = (await this.#names(sql, "IsAligned")).includes("true");
      for await (const rows of this.#seriesRows(device.path, column, range)) {
        yield { ...rows, model: "tree", device: device.path, aligned };
      }
      return;
    }
    const { database, table } = device;
    const from = `${quoteName(database)}.${quoteName(table)}`;
    const { TAG: tags, ATTRIBUTE: attributes, FIELD: fields } = await this.#columns(from);
    const given = new Map(device.tags);
    const isKnown = device.tags.every(([tag]) => tags.includes(tag));
    if (!isKnown || ![...attributes, ...fields].includes(column)) return;
    const values = tags.map((tag) => [tag, given.get(tag) ?? null] as const);
    const category = attributes.includes(column) ? "ATTRIBUTE" : "FIELD";
    const select = `SELECT time, ${quoteName(column)} FROM ${from}`;
    for await (const rows of this.#rows(select, values.map(conditionOf), range, true)) {
      const { timestamps } = rows;
      const tagColumns = values.map(([name, value]) =>
        columnOf({ name, type: "STRING", category: "TAG" }, Array(timestamps.length).fill(value)),
      );
      const columns = [...tagColumns, { ...rows.columns[0], category } as const];
      yield { model: "table", database, table, timestamps, columns };
    }
  }

  async *#seriesRows(path: string, name: string, range: TimeRange): AsyncGenerator<Rows> {
    const [column, device] = [quoteName(textOf(name), "tree"), quotePath(splitPath(path))];
    for await (const rows of this.#rows(`SELECT ${column} FROM ${device}`, [], range, false)) {
      yield { ...rows, columns: rows.columns.map((it) => ({ ...it, name })) };
    }
  }

  /** A table's names by category. All are empty when there is no such table. */
  async #columns(from: string): Promise<Record<Category, string[]>> {
    const described = listingOf(await this.#query(`DESCRIBE ${from}`));
    const of = (category: Category): string[] =>
      described.flatMap((it) => (it.get("Category") === category && it.get("ColumnName")) || []);
    return { TAG: of("TAG"), ATTRIBUTE: of("ATTRIBUTE"), FIELD: of("FIELD") };
  }

  async *#series(): AsyncGenerator<[device: string, measurement: string]> {
    for (const database of await this.#names("SHOW DATABASES", "Database")) {
      if (!this.#scope.mayTouch("tree", canonical(database).join("."))) continue;
      const sql = `SHOW TIMESERIES ${quotePath(splitPath(database))}.**`;
      for await (const row of this.#listed((page) => `${sql} LIMIT ${PAGE_ROWS} ${page}`)) {
        const nodes = canonical(row.get("Timeseries") ?? "");
        const [device, name] = [nodes.slice(0, -1).join("."), nodes[nodes.length - 1]];
        if (row.get("ViewType") !== "VIEW" && this.#scope.hasSeries(device, name))
          yield [device, name];
      }
    }
  }

  async *#tables(): AsyncGenerator<[database: string, table: string]> {
    for (const database of await this.#names("SHOW DATABASES", "Database")) {
      if (database === "information_schema" || !this.#scope.mayTouch("table", database)) continue;
      for (const row of listingOf(
        await this.#query(`SHOW TABLES DETAILS IN ${quoteName(database)}`),
      )) {
        const table = row.get("TableName") ?? "";
        if (row.get("TableType") !== "VIEW FROM TREE" && this.#scope.hasTable(database, table))
          yield [database, table];
      }
    }
  }

  async #addTable(
    digests: DigestSet,
    database: string,
    table: string,
    question: Question,
  ): Promise<void> {
    const { only, range } = question;
    const from = `${quoteName(database)}.${quoteName(table)}`;
    const { TAG: tags, ATTRIBUTE: attributes, FIELD: allFields } = await this.#columns(from);
    if (allFields.length === 0) return;
    const fields = allFields.filter((name) => (only?.column ?? name) === name);
    const select = `SELECT ${["time", ...fields.map((it) => quoteName(it))].join(", ")} FROM ${from}`;
    const named = only && "tags" in only.device && [new Map(only.device.tags)];
    if (named && [...named[0].keys()].some((tag) => !tags.includes(tag))) return;
    const sql = `SHOW DEVICES FROM ${from}`;
    for await (const row of named || this.#listed((page) => `${sql} ${page} LIMIT ${PAGE_ROWS}`)) {
      const values = tags.map((tag) => [tag, row.get(tag) ?? null] as const);
      const conditions = values.map(conditionOf);
      const set = attributes.flatMap((name) => {
        const value = row.get(name);
        return typeof value === "string" ? [[name, value] as const] : [];
      });
      for await (const rows of this.#rows(select, conditions, range, true)) {
        digests.addRows(tableDeviceName(database, table, values), rows, set, question);
      }
    }
  }

  async *#rows(
    select: string,
    conditions: readonly string[],
    { start, end }: TimeRange,
    isTable: boolean,
  ): AsyncGenerator<Rows> {
    while (start <= end) {
      const where = [...conditions, ...within({ start, end })].join(" AND ");
      const sql = `${select} ${where && `WHERE ${where}`} ORDER BY time LIMIT ${PAGE_ROWS}`;
      const page = await this.#query(sql);
      if (page.timestamps.length === 0) return;
      const timestamps = isTable ? (page.columns[0].values as BigInt64Array) : page.timestamps;
      yield { timestamps, columns: page.columns.slice(isTable ? 1 : 0) };
      if (timestamps.length < PAGE_ROWS) return;
      start = timestamps[timestamps.length - 1] + 1n;
    }
  }

  async *#listed(sqlOf: (offset: string) => string): AsyncGenerator<Listing[number]> {
    for (let offset = 0; ; offset += PAGE_ROWS) {
      const page = listingOf(await this.#query(sqlOf(offset > 0 ? `OFFSET ${offset}` : "")));
      yield* page;
      if (page.length < PAGE_ROWS) return;
    }
  }

  async #names(sql: string, column: string): Promise<string[]> {
    return listingOf(await this.#query(sql)).flatMap((row) => row.get(column) ?? []);
  }
}

function canonical(path: string): string[] {
  const [root, ...nodes] = splitPath(path);
  return [root, ...nodes.map((node) => nodeOf(textOf(node)))];
}

/** At the first node that answers. */
async function logIn(config: IotdbConfig, coverage: Coverage): Promise<[Connection, Session]> {
  const { nodes, tls, login, connectTimeoutMs } = config;
  const causes: string[] = [];
  for (const node of nodes) {
    const connection = new Connection(dialNodeSocket(node, tls));
    const opened = await connection
      .call(openSession(login, coverage.config.dialect), connectTimeoutMs)
      .catch((error) => void causes.push(`${printAddress(node)}: ${messageOf(error)}`));
    const [refusal] = opened ? failuresOf(opened.status) : [];
    if (opened && !refusal) {
      const statementId = await connection.call(requestStatementId(opened.id), connectTimeoutMs);
      return [connection, { id: opened.id, statementId }];
    }
    connection.close();
    if (refusal) fail("CREDENTIALS_WRONG", `IoTDB refused the login: ${quoted(refusal.message)}.`);
  }
  fail("UNAVAILABLE", `No reply from IoTDB (${causes.join("; ")}). Give its address with --to.`);
}

export async function iotdbAt(config: IotdbConfig, coverage: Coverage): Promise<End> {
  const { deploymentId, precision, names } = coverage;
  const { dialect, selection } = coverage.config;
  const { requestTimeoutMs } = config;
  const [connection, session] = await logIn(config, coverage);
  const reader = new IotdbReader(selectedScope(selection, names), async (sql) => {
    const call = queryCall(session, sql, requestTimeoutMs);
    const { status, ...table } = await connection.call(call, requestTimeoutMs);
    expectSuccess(status, quoted(sql), ({ code }) => ABSENT.includes(code));
    return table;
  });
  const sender = new IotdbSender(config, { deploymentId, dialect, precision }, dialNodeSocket);
  return {
    name: config.nodes.map(printAddress).join(","),
    digests: (question) => reader[dialect](question),
    read: (series) => reader.read(series),
    async write(tablet) {
      try {
        await sender.send({ events: [{ type: "insert", frames: [encodeTablet(tablet)] }] });
        return null;
      } catch (error) {
        if (error instanceof SinkError && error.kind !== "outage") return error.message;
        throw error;
      }
    },
    close() {
      connection.close();
      return sender.close();
    },
  };
}
