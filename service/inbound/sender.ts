/** An IoTDB cluster that pipes into this deployment through a gateway, and the data that it sends. */

import { z } from "zod";
import { fail, hasCode, quoted } from "../../core/errors.ts";
import type { Origin } from "../../core/log-entry.ts";
import { parseFileName } from "../../core/replication/file-order.ts";
import { settingsOf } from "../../core/settings.ts";
import { CLOCK_LIMIT, NODE_MAX, type Stamp, stampsOf } from "../../core/stamp.ts";
import type { Tablet } from "../../core/tablet.ts";
import type { Conversion } from "../../core/write/conform.ts";
import type { Written } from "../../core/write/receipt.ts";
import { identityCatalog, senderCatalog } from "../../rpc/catalog.ts";
import type { Caller } from "../caller.ts";
import { streamName } from "../replication/marks.ts";
import { stampedWrite } from "../replication/stamped.ts";
import { databasesFor } from "../write/create-series.ts";
import { authorize, ingest } from "../write/ingest.ts";
import { withoutEchoes } from "./echoes.ts";

export const SENDER_OPTIONS = z.object({
  sender: z.string().min(1).max(200).describe("The id of IoTDB's cluster"),
  marked: z
    .enum(["true", "false"])
    .default("true")
    .describe("With false, what it sends counts as written here"),
});

export const WRITE_OPTIONS = SENDER_OPTIONS.extend({
  conversion: z.enum(["any", "none"]).default("any"),
  clock: z.coerce.number().int().min(0).max(CLOCK_LIMIT).optional().describe("Of a file's stamp"),
  node: z.coerce.number().int().min(1).max(NODE_MAX).default(1),
});

export interface Sender extends Caller {
  readonly id: string;
  readonly origin: Origin;
}

export function senderOf(
  { env, principal }: Caller,
  { sender: id, marked }: z.infer<typeof SENDER_OPTIONS>,
): Sender {
  const origin = marked === "true" ? [{ deployment: `iotdb:${id}`, pipe: "iotdb" }] : [];
  return { env, principal, id, origin };
}

/** Of the sender, or of something in it. */
export function nameIn({ principal, id }: Sender, ...rest: readonly string[]): string {
  return streamName(principal, id, ...rest);
}

export async function connect(
  sender: Sender,
  { precision: theirs, sendsData }: { precision: string; sendsData: boolean },
): Promise<void> {
  const { env, id } = sender;
  const { precision } = settingsOf(env);
  if (theirs !== precision) {
    fail(
      "PRECISION_MISMATCH",
      `The sender's time precision is ${quoted(theirs)} and Headrace's is ${precision}. ` +
        "Set HEADRACE_TIMESTAMP_PRECISION to IoTDB's timestamp_precision before anything is stored.",
    );
  }
  if (id.startsWith("headrace-") && id === `headrace-${(await identityCatalog(env).identity()).id}`)
    fail("INVALID_REQUEST", "The pipe leads to its own deployment. Use write-back-sink for that.");
  if (sendsData) await senderCatalog(env).connectSender(nameIn(sender));
}

export function hangUp(sender: Sender): Promise<void> {
  return senderCatalog(sender.env).hangUpSender(nameIn(sender));
}

export function stampFile(sender: Sender, name: string): Promise<Stamp> {
  const file =
    parseFileName(name) ?? fail("INVALID_REQUEST", `${quoted(name)} is no name of IoTDB's.`);
  return senderCatalog(sender.env).stampFile(nameIn(sender), file);
}

/**
 * Stores tablets, stamped or not. A DROP that was made here and went nowhere does not hold against
 * them, so that to drop a trial copy and pipe it again fills it again.
 */
export async function store(
  { env, principal, origin }: Sender,
  tablets: readonly Tablet[],
  conversion: Conversion,
): Promise<Written> {
  const stamped = stampedWrite(env, tablets, Number.POSITIVE_INFINITY);
  const write = (): Promise<Written> =>
    ingest(env, tablets, { principal, origin, conversion, stamped, trustsTimes: true });
  try {
    return await write();
  } catch (error) {
    if (!hasCode(error, "PATH_CONFLICT")) throw error;
    // A write creates databases at level 1, and those here may lie deeper.
    const devices = tablets.flatMap((tablet) => (tablet.model === "tree" ? tablet.device : []));
    await databasesFor(env, devices, origin, stamped?.stamp);
    return write();
  }
}

export async function receiveTablets(
  sender: Sender,
  all: readonly Tablet[],
  { conversion, clock, node }: z.infer<typeof WRITE_OPTIONS>,
): Promise<void> {
  // Before anything is read, or a refusal would tell which values are not the stored ones.
  authorize(sender.principal, all);
  const tablets = await withoutEchoes(sender.env, all);
  const stamps = clock === undefined ? undefined : stampsOf([clock, node]);
  if (tablets.length > 0)
    await store(
      sender,
      stamps ? tablets.map((tablet) => ({ ...tablet, stamps })) : tablets,
      conversion,
    );
}
