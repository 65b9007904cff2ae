/** Headrace, IoTDB and DuckDB behind one interface. Each is timed by its own client. */
import { spawn } from "node:child_process";
import { createWriteStream } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { pipeline } from "node:stream/promises";
import { fileURLToPath } from "node:url";
import type { Model, Tablet } from "../../core/tablet.ts";
import { BINARY_TYPE } from "../../formats/message.ts";
import { encodeTablet, joinFrames } from "../../formats/tablet/binary.ts";
import { IOTDB_SQL_VERSION, iotdbClasspath, startIotdb } from "../../test/interop/support/iotdb.ts";
import { pythonWith } from "../../test/interop/support/tools.ts";
import { withDataDir } from "../support/contender.ts";
import type { Headrace } from "../support/headrace.ts";
import { type Batch, columnsOf, deviceName, ROW_MS, SENSORS, timeOf } from "./readings.ts";
import { DATABASE, type Dialect, TABLE, TREE } from "./statements.ts";

export interface Answer {
  /** From sending the statement to having every value of its result. */
  readonly ms: number;
  readonly rows: unknown[][];
}

export interface Engine {
  readonly name: string;
  load(model: Model, batches: Iterable<Batch>): Promise<void>;
  /** Puts all that has been loaded into files, and leaves no work on them for later. */
  settle(): Promise<void>;
  ask(model: Model, sql: Record<Dialect, string>): Promise<Answer>;
}

const DUCKDB_VERSION = "2.0.1";
const WRITERS = 4;

function tabletOf(model: Model, batch: Batch): Tablet {
  const { device, firstRow, rows } = batch;
  const timestamps = new BigInt64Array(rows).map((_, row) => BigInt(timeOf(firstRow + row)));
  const columns = columnsOf(batch);
  const name = deviceName(device);
  if (model === "tree")
    return { model, device: `${TREE}.${name}`, aligned: true, timestamps, columns };
  const values = new Array<string>(rows).fill(name);
  columns.unshift({ name: "device", type: "STRING", category: "TAG", values, nulls: null });
  return { model, database: DATABASE, table: TABLE, timestamps, columns };
}

export function headraceEngine(headrace: Headrace): Engine {
  return {
    name: "Headrace",
    async load(model, batches) {
      const shared = batches[Symbol.iterator]();
      const writer = async (): Promise<void> => {
        for (let next = shared.next(); !next.done; next = shared.next()) {
          const body = joinFrames([encodeTablet(tabletOf(model, next.value))]);
          await headrace.http.send("POST", "/v1/write", body, { "Content-Type": BINARY_TYPE });
        }
      };
      await Promise.all(Array.from({ length: WRITERS }, writer));
    },
    async settle() {
      for (const sql of ["FLUSH", "COMPACT"]) {
        for (const dialect of ["tree", "table"]) await headrace.sql(sql, dialect);
      }
    },
    async ask(dialect, sql) {
      const database = dialect === "table" ? DATABASE : undefined;
      const body = { dialect, database, sql: sql[dialect] };
      const start = performance.now();
      const { rows } = await headrace.http.json<Pick<Answer, "rows">>("POST", "/v1/sql", body);
      return { ms: performance.now() - start, rows };
    },
  };
}

/** Each batch as little-endian doubles: its device, first time, step and rows, and then its values. */
function* batchBytes(batches: Iterable<Batch>): Generator<Uint8Array> {
  for (const { device, firstRow, rows, values } of batches) {
    yield new Uint8Array(Float64Array.of(device, timeOf(firstRow), ROW_MS, rows).buffer);
    yield new Uint8Array(values.buffer);
  }
}

/** A program that takes a command on each line, and answers it with a line of "= " and JSON. */
function withClient<T>(
  name: string,
  command: string[],
  dialectOf: (model: Model) => Dialect,
  work: (engine: Engine) => Promise<T>,
): Promise<T> {
  return withDataDir(async (cwd) => {
    const child = spawn("setpriv", ["--pdeathsig", "KILL", ...command, `${SENSORS}`], {
      cwd,
      stdio: ["pipe", "pipe", "inherit"],
    });
    const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
    const send = async (...words: string[]): Promise<Answer> => {
      child.stdin.write(`${words.join(" ")}\n`);
      for (let line = await lines.next(); !line.done; line = await lines.next()) {
        if (line.value.startsWith("= ")) return JSON.parse(line.value.slice(2));
      }
      throw new Error(`The client of ${name} has ended at: ${words.join(" ")}`);
    };
    try {
      return await work({
        name,
        async load(model, batches) {
          const file = join(cwd, "batches");
          await pipeline(batchBytes(batches), createWriteStream(file));
          await send("load", model, file);
        },
        settle: async () => void (await send("settle", "all", "now")),
        ask: (model, sql) => send("ask", model, sql[dialectOf(model)]),
      });
    } finally {
      child.kill("SIGKILL");
    }
  });
}

const beside = (file: string): string => fileURLToPath(new URL(file, import.meta.url));

/** Asked through its Java session, the fastest of its clients. */
export async function withIotdbEngine<T>(work: (engine: Engine) => Promise<T>): Promise<T> {
  const iotdb = await startIotdb({ version: IOTDB_SQL_VERSION, jvmFlags: [] });
  try {
    const java = [
      "java",
      "-cp",
      await iotdbClasspath(IOTDB_SQL_VERSION),
      beside("IotdbClient.java"),
    ];
    const command = [...java, `${iotdb.thriftPort}`, DATABASE, TABLE, TREE];
    return await withClient(`IoTDB ${IOTDB_SQL_VERSION}`, command, (model) => model, work);
  } finally {
    await iotdb.stop();
  }
}

/** It has one table, which answers for both models. */
export async function withDuckdbEngine<T>(work: (engine: Engine) => Promise<T>): Promise<T> {
  const python = await pythonWith("duckdb", [`duckdb==${DUCKDB_VERSION}`, "numpy==2.4.6"]);
  const command = [python, beside("duckdb_client.py"), TABLE];
  return withClient(`DuckDB ${DUCKDB_VERSION}`, command, () => "duckdb", work);
}
