/** How a file would be read, from as little of it as will tell. */
import { HeadraceError } from "../../../clients/typescript/index.ts";
import { messageOf } from "../../../core/errors.ts";
import { BODY_BYTES_MAX, MIB } from "../../../core/limits.ts";
import type { Tablet } from "../../../core/tablet.ts";
import { type Preview, previewOf } from "../../../formats/preview.ts";
import { peek } from "../../../formats/text/pieces.ts";
import { TsFileReader } from "../../../formats/tsfile/reader.ts";
import { readTablets } from "../../../formats/tsfile/tablets.ts";
import { client } from "../../api/client.ts";

/** By the names that the import route gives them. An empty one is not given. */
export type ImportOptions = Readonly<Record<string, string>>;

/** More than a first batch of CSV or lines, which settles the types, in any encoding. */
const HEAD_BYTES = 8 * MIB;
const PREVIEWED_TABLETS = 16;
const FIRST_DATABASE = "imported";

export function queryOf(options: ImportOptions): string {
  const given = Object.entries(options).map(([name, value]) => [name, value.trim()]);
  return new URLSearchParams(given.filter(([, value]) => value !== "")).toString();
}

async function bytesOf(blob: Blob): Promise<Uint8Array> {
  return new Uint8Array(await blob.arrayBuffer());
}

/** A TsFile's index is at its end, so this reads it here, where any part is at hand. */
async function previewTsFile(file: Blob, database: string | undefined): Promise<Preview> {
  const read = (offset: number, length: number): Promise<Uint8Array> =>
    bytesOf(file.slice(offset, offset + length));
  const tablets: Tablet[] = [];
  for await (const tablet of readTablets(await TsFileReader.open({ size: file.size, read }), {
    database,
  })) {
    if (tablets.push(tablet) === PREVIEWED_TABLETS) break;
  }
  return previewOf("tsfile", tablets);
}

async function* piecesOf(stream: ReadableStream<Uint8Array>): AsyncGenerator<Uint8Array> {
  const reader = stream.getReader();
  for (let next = await reader.read(); !next.done; next = await reader.read()) yield next.value;
}

/** Null for a compressed TsFile too large to look into. */
export async function previewFile(
  file: Blob,
  options: ImportOptions,
  signal?: AbortSignal,
): Promise<Preview | null> {
  const magic = await bytesOf(file.slice(0, 8));
  const isTsFile = (bytes: Uint8Array): boolean =>
    /^TsFile[^ -~]/.test(String.fromCharCode(...bytes.subarray(0, 7)));
  if (isTsFile(magic)) return previewTsFile(file, options.database?.trim() || undefined);
  const isGzip = magic[0] === 0x1f && magic[1] === 0x8b;
  const stream = isGzip
    ? file.stream().pipeThrough(new DecompressionStream("gzip"))
    : file.stream();
  const { head } = await peek(piecesOf(stream), BODY_BYTES_MAX + 1).catch(() => {
    throw new HeadraceError(
      "INVALID_FILE",
      "The file cannot be read. It is damaged, or has changed since it was chosen.",
    );
  });
  if (isTsFile(head) && head.length > HEAD_BYTES) return null;
  // JSON is one write, and so is read whole.
  const isJson = /^\s*[{[]/.test(new TextDecoder().decode(head.subarray(0, 64)));
  const body = isJson ? head : head.subarray(0, HEAD_BYTES);
  return client.request("POST", `/v1/import/preview?${queryOf(options)}`, body, { signal });
}

/** A place for a file that does not name its own. The refusal says which options it lacks. */
export async function firstOptions(file: File): Promise<ImportOptions> {
  const cause = await previewFile(file, {}).then(() => "", messageOf);
  const stem = file.name.replace(/\..*/s, "").toLowerCase();
  const table = stem.replace(/[^\p{L}\p{N}]+/gu, "_").replace(/^_|_$/g, "") || "readings";
  if (cause.includes("table=")) return { database: FIRST_DATABASE, table };
  if (cause.includes("database=root.")) return { database: `root.${FIRST_DATABASE}` };
  return cause.includes("database=") ? { database: FIRST_DATABASE } : {};
}
