import { z } from "zod";
import { maskAttributes } from "../../core/attributes/mask.ts";
import { AttributeReader } from "../../core/attributes/reader.ts";
import { readScope } from "../../core/auth/checks.ts";
import { ownerById } from "../../core/auth/state.ts";
import { treeDevicePath } from "../../core/device.ts";
import { tagNames } from "../../core/device-rows.ts";
import { ENTRY_BYTES_MAX, MIB } from "../../core/limits.ts";
import { canonicalPattern } from "../../core/pattern/path-pattern.ts";
import { intersectScopes } from "../../core/pattern/scope.ts";
import { sizeOfRows } from "../../core/rows.ts";
import { settingsOf } from "../../core/settings.ts";
import type { Model, Rows, Tablet } from "../../core/tablet.ts";
import { loadRange } from "../../core/time.ts";
import { type Coverage, PARTS, selectedScope } from "../../core/verify/compare.ts";
import { DIGEST_VERSION } from "../../core/verify/digest.ts";
import { type DeviceName, DigestSet, tableDeviceName } from "../../core/verify/digest-set.ts";
import { joinFrames, splitToFrames } from "../../formats/tablet/binary.ts";
import { configureProcessor } from "../../plugins/processors/index.ts";
import { SINKS } from "../../plugins/sinks/index.ts";
import { accountsOf } from "../../rpc/accounts.ts";
import { identityCatalog } from "../../rpc/catalog.ts";
import { discoveryStatus } from "../../rpc/discovery.ts";
import { tableTablet } from "../../storage/scan/table-tablets.ts";
import type { Caller } from "../caller.ts";
import { requireOwn, requirePipe } from "../pipes/lifecycle.ts";
import { CURSOR, TIME } from "./cursor.ts";
import { type Scanned, type ScanRequest, scanPage } from "./scan.ts";

/** With the next, these bound the CPU time and the reply of one request. */
const DIGESTED_BYTES_PER_PAGE = 64 * MIB;

const SERIES_PER_PAGE = 2000;

const SENT_BYTES_PER_PAGE = MIB;

const RANGE = z.object({ start: TIME, end: TIME });

const TEXTS = z.array(z.string());

const PATHS = z.object({ patterns: TEXTS, prefixes: TEXTS });

export const SERIES = z.object({
  device: z.union([
    z.object({ path: z.string() }),
    z.object({
      database: z.string(),
      table: z.string(),
      tags: z.array(z.tuple([z.string(), z.string()])),
    }),
  ]),
  column: z.string(),
});

const SCAN_FIELDS = z.object({
  selection: z.discriminatedUnion("model", [
    z.object({ model: z.literal("tree"), include: PATHS, exclude: PATHS, range: RANGE }),
    z.object({ model: z.literal("table"), database: z.string(), table: z.string(), range: RANGE }),
  ]),
  names: TEXTS.nullable().default(null).describe("Only these tables or path patterns"),
  only: SERIES.optional(),
  after: CURSOR.nullish().describe("The `next` of the page before"),
});

export const SCAN = SCAN_FIELDS.brand<"checked">();
export const DIGEST_SCAN = SCAN_FIELDS.extend({ parts: z.int().min(1).max(PARTS).default(1) })
  .refine(({ parts, only }) => parts === 1 || only !== undefined, 'Several "parts" need "only"')
  .brand<"checked">();

function requestOf({ principal }: Caller, body: z.infer<typeof SCAN>): ScanRequest {
  const { selection, names, only, after } = body;
  if (selection.model === "tree") {
    for (const paths of [selection.include, selection.exclude]) {
      paths.patterns = paths.patterns.map(canonicalPattern);
    }
  }
  const scope = intersectScopes(selectedScope(selection, names), readScope(principal));
  return { scope, range: loadRange(selection.range), only, after };
}

function nameOf({ database, table, device: { id } }: Scanned): DeviceName {
  if (!table) return { path: treeDevicePath(id) };
  const tags = tagNames(table.columns).map((tag, at) => [tag, id[at + 1] ?? null] as const);
  return tableDeviceName(database.name, table.name, tags);
}

function tabletOf({ database, table, device }: Scanned, rows: Rows): Tablet {
  const { id, aligned, attributes } = device;
  if (!table) return { ...rows, model: "tree", device: treeDevicePath(id), aligned };
  const batch = [{ id, tags: tagNames(table.columns), rows }];
  return tableTablet(database, batch, [{ device: id, values: [...attributes] }]);
}

/** Which data a pipe's source and destination should share. */
export async function coverageOf(call: Caller, name: string, model: Model): Promise<Coverage> {
  const { env, principal } = call;
  const pipe = await requirePipe(call, name, model);
  requireOwn(call, pipe);
  const { config, dialect, attributes } = pipe;
  const { precision } = settingsOf(env);
  const user = ownerById(await accountsOf(env).list(), pipe.user);
  const processes = configureProcessor(attributes.processor, { dialect, precision }).setup !== null;
  const sink = new AttributeReader("sink", attributes.sink).text("sink") ?? "iotdb-thrift-sink";
  return {
    deploymentId: (await identityCatalog(env).identity()).id,
    precision,
    config: { ...config, discovery: null },
    names: config.discovery && ((await discoveryStatus(env, pipe.id))?.names ?? []),
    readers: [user, principal],
    processor: processes
      ? new AttributeReader("processor", attributes.processor).text("processor")
      : null,
    sink: {
      identifier: pipe.replica ? "replica" : SINKS.get(sink).identifier,
      attributes: maskAttributes(attributes.sink),
    },
  };
}

export async function digestPage(call: Caller, scan: z.infer<typeof DIGEST_SCAN>): Promise<object> {
  const request = requestOf(call, scan);
  const question = { ...request, parts: scan.parts };
  const digests = new DigestSet();
  let bytes = 0;
  const next = await scanPage(call.env, request, (found) => {
    if (bytes >= DIGESTED_BYTES_PER_PAGE || digests.series.size >= SERIES_PER_PAGE) return false;
    if (!found.rows) return true;
    bytes += sizeOfRows(found.rows);
    digests.addRows(nameOf(found), found.rows, found.device.attributes, question);
    return true;
  });
  const series = Array.from(digests.series.values(), (it) => ({
    ...it,
    slices: [...it.slices],
  }));
  return { version: DIGEST_VERSION, precision: settingsOf(call.env).precision, series, next };
}

/** The selected data as binary tablets in base64, for a repair. */
export async function rowPage(call: Caller, scan: z.infer<typeof SCAN>): Promise<object> {
  const tablets: Tablet[] = [];
  let bytes = 0;
  const next = await scanPage(call.env, requestOf(call, scan), (found) => {
    if (bytes >= SENT_BYTES_PER_PAGE) return false;
    if (!found.rows) return true;
    const tablet = tabletOf(found, found.rows);
    bytes += sizeOfRows(tablet);
    tablets.push(tablet);
    return true;
  });
  const frames = tablets.flatMap((tablet) => splitToFrames(tablet, ENTRY_BYTES_MAX));
  return { tablets: Buffer.from(joinFrames(frames)).toString("base64"), next };
}
