/** The official TsFile libraries, behind the small programs in this directory. */
import { delimiter, join } from "node:path";
import { fileURLToPath } from "node:url";
import type { ColumnSchema } from "../../../core/tablet.ts";
import { type Batch, cellText, type Sample } from "../../unit/tsfile/samples.ts";
import { mavenClasspath, pythonWith, run } from "../support/tools.ts";

const HERE = fileURLToPath(new URL(".", import.meta.url));
const JAVA = {
  3: { artifact: "org.apache.tsfile:tsfile:1.1.1", sources: ["Plan", "WriteV3"] },
  4: { artifact: "org.apache.tsfile:tsfile:2.1.1", sources: ["Plan", "WriteV4", "Read", "Bench"] },
};

export type Java = (main: string, args: string[], input?: string | Uint8Array) => Promise<string>;

/** Compiles our programs under `directory`, against the library that writes `version`. */
export async function javaPeer(version: 3 | 4, directory: string): Promise<Java> {
  const { artifact, sources } = JAVA[version];
  const library = await mavenClasspath(`tsfile-v${version}`, [artifact]);
  const classes = join(directory, `classes-v${version}`);
  const files = sources.map((name) => join(HERE, `${name}.java`));
  await run("javac", ["-nowarn", "-cp", library, "-d", classes, ...files]);
  // Before Java 18 the library's bloom filter hashes names in the platform's charset.
  const options = ["-Dfile.encoding=UTF-8", "-cp", `${classes}${delimiter}${library}`];
  return (main, args, input) => run("java", [...options, main, ...args], { input });
}

export async function readWithPython(path: string): Promise<string> {
  const python = await pythonWith("tsfile", ["tsfile==2.5.0"]);
  return run(python, [join(HERE, "read.py"), path], {
    env: { PYTHONUTF8: "1", PYTHONUNBUFFERED: "" },
  });
}

export interface JavaFile {
  readonly path: string;
  readonly sample: Sample;
  readonly pageRows: number;
  /** A column's encoding and compression, with a space between. */
  storage(column: ColumnSchema): string;
}

function batchLines({ sample, storage }: JavaFile, { id, aligned, rows }: Batch): string[] {
  const table = sample.tables.find(({ name }) => name === id[0]);
  const tags = table?.columns.filter((column) => column.category === "TAG") ?? [];
  const tagCells = tags.map((_, index) => cellText("STRING", id[index + 1] ?? null));
  const head = table ? ["table", table.name] : [aligned ? "aligned" : "unaligned", id.join(".")];
  return [
    [...head, tags.length, rows.timestamps.length],
    [...tags, ...rows.columns].map((column) => `${column.name} ${column.type} ${storage(column)}`),
    ...Array.from(rows.timestamps, (time, row) => [
      time,
      ...tagCells,
      ...rows.columns.map(({ type, nulls, values }) =>
        cellText(type, nulls?.[row] ? null : values[row]),
      ),
    ]),
  ].map((words) => words.join("\t"));
}

/** The input of Plan.java. Each batch becomes a chunk group. */
export function planOf(files: readonly JavaFile[]): string {
  return files
    .flatMap((file) => [
      `open\t${file.path}\t${file.pageRows}`,
      ...file.sample.batches.flatMap((batch) => [...batchLines(file, batch), "flush"]),
      "close",
    ])
    .join("\n");
}
