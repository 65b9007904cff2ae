import { z } from "zod";
import { isAuthChange } from "../../core/auth/change.ts";
import { isSeriesChange } from "../../core/catalog/change.ts";
import { fail, quoted } from "../../core/errors.ts";
import { IMPORT_BYTES_MAX } from "../../core/limits.ts";
import { settingsOf } from "../../core/settings.ts";
import type { Stamp } from "../../core/stamp.ts";
import { PRECISIONS } from "../../core/time.ts";
import { CHANGE, STAMP } from "../../formats/change.ts";
import type { Env } from "../../platform/env.ts";
import { addSubscribedTable } from "../../plugins/discoverers/metadata.ts";
import { accountsOf } from "../../rpc/accounts.ts";
import {
  identityCatalog,
  RESTORE_STAGES,
  type Restore,
  restoreCatalog,
  schemaCatalog,
} from "../../rpc/catalog.ts";
import { isRemoving } from "../../storage/removals.ts";
import { expireLogins } from "../accounts/authenticate.ts";
import { type Caller, checked } from "../caller.ts";
import { withMetadata } from "../discovery/lists.ts";
import { Spool } from "../transfer/spool.ts";
import type { ReadUpload } from "../transfer/streams.ts";
import { mergeSeries } from "../write/create-series.ts";
import { DEVICE, restoreDevices, restorePart } from "./data.ts";
import {
  allPipes,
  checkPipe,
  checkTopic,
  PIPE,
  restorePipe,
  restoreTopic,
  TOPIC,
} from "./definitions.ts";
import { requireRoot } from "./take.ts";

/** Keeps a step within the 1,000 D1 queries of a request, and a deletion within one row. */
const ITEMS_MAX = 100;

/** The stamp of restored schema and accounts: very old, so that a peer's later TTL wins. */
const RESTORED: Stamp = [1, 0];

/** What `CHANGE` leaves out, since it does not pass between deployments. */
const PLACEMENT = z.object({
  options: z.object({
    location: z.string().optional(),
    jurisdiction: z.string().optional(),
    replicas: z.array(z.string()).optional(),
  }),
});

export const STEP = z
  .discriminatedUnion("kind", [
    z.object({ kind: z.literal("changes"), changes: z.array(z.unknown()).max(ITEMS_MAX) }),
    z.object({
      kind: z.literal("identity"),
      id: z.string().max(64),
      formerIds: z.array(z.string().max(64)).max(ITEMS_MAX),
    }),
    z.object({
      kind: z.literal("removals"),
      removals: z.array(z.object({ change: z.unknown(), stamp: STAMP })).max(ITEMS_MAX),
    }),
    z.object({
      kind: z.literal("devices"),
      database: z.string(),
      table: z.string(),
      devices: z.array(DEVICE).max(ITEMS_MAX),
    }),
    z.object({
      kind: z.literal("discovery"),
      subscribeId: z.string(),
      tables: z.array(z.string()).max(ITEMS_MAX),
    }),
    z.object({ kind: z.literal("topic"), topic: TOPIC }),
    z.object({ kind: z.literal("pipe"), pipe: PIPE, number: z.int().min(0) }),
    z.object({ kind: z.literal("stage"), stage: z.enum(RESTORE_STAGES) }),
  ])
  .brand<"checked">();

async function restoreChanges(env: Env, given: readonly unknown[]): Promise<void> {
  const changes = given.map((item) => {
    const change = checked(CHANGE, item, "change");
    if (change.kind !== "create-database") return change;
    const { options } = checked(PLACEMENT, item, "change");
    return { ...change, options: { ...change.options, ...options } };
  });
  const options = { reconcile: true, stamp: RESTORED };
  const accounts = changes.filter((it) => isAuthChange(it));
  const schemas = changes.flatMap((it) => (isAuthChange(it) || isSeriesChange(it) ? [] : it));
  await schemaCatalog(env).change(schemas, {
    ...options,
    tolerate: ["DATABASE_EXISTS", "TABLE_EXISTS", "TEMPLATE_EXISTS"],
  });
  if (accounts.length > 0) await accountsOf(env).change(accounts, options);
  expireLogins();
  for (const change of changes) {
    if (change.kind === "create-series")
      await mergeSeries(env, change.devices, { trustsPaths: true });
  }
}

async function perform(call: Caller, step: z.infer<typeof STEP>, restore: Restore): Promise<void> {
  const { env } = call;
  switch (step.kind) {
    case "changes":
      return restoreChanges(env, step.changes);
    case "identity":
      return identityCatalog(env).succeed({ id: step.id, formerIds: step.formerIds });
    case "removals":
      for (const { change, stamp } of step.removals) {
        const received = checked(CHANGE, change, "change");
        if (!isRemoving(received)) fail("INVALID_REQUEST", "A removal is a deletion or a drop.");
        await schemaCatalog(env).change([], { received, stamp });
      }
      return;
    case "devices":
      return restoreDevices(call, step);
    case "discovery":
      for (const name of step.tables)
        await withMetadata(env, (d1) => addSubscribedTable(d1, step.subscribeId, name));
      return;
    case "topic":
      return restoreTopic(env, step.topic);
    case "pipe":
      return restorePipe(env, step.pipe, `${restore.id}-${step.number}`);
    case "stage":
      return restoreCatalog(env).advanceRestore(step.stage);
  }
}

export const RESTORE = z
  .object({
    backup: z.uuid(),
    precision: z.enum(PRECISIONS),
    topics: z.array(TOPIC),
    pipes: z.array(PIPE),
  })
  .brand<"checked">();

/** Into an empty deployment, or on with the restore of the same backup. */
export async function beginRestore(
  caller: Caller,
  { backup, precision, topics, pipes }: z.infer<typeof RESTORE>,
): Promise<Restore> {
  requireRoot(caller);
  const { env } = caller;
  const own = settingsOf(env).precision;
  if (own !== precision) {
    fail(
      "PRECISION_MISMATCH",
      `The backup's time precision is ${precision} and this deployment's is ${own}. Set HEADRACE_TIMESTAMP_PRECISION to ${precision}.`,
    );
  }
  for (const topic of topics) await checkTopic(env, topic);
  for (const pipe of pipes) await checkPipe(env, pipe);
  const { users, roles } = await accountsOf(env).list();
  const held = [await allPipes(env), users, roles];
  return restoreCatalog(env).beginRestore(
    backup,
    held.some(({ length }) => length > 0),
  );
}

async function requireUnderWay(caller: Caller, id: string, mayBeDone = false): Promise<Restore> {
  requireRoot(caller);
  const restore = await restoreCatalog(caller.env).restore();
  if (restore?.id === id && (restore.stage !== "done" || mayBeDone)) return restore;
  fail("INVALID_REQUEST", `The restore ${quoted(id)} is not under way. Begin it first.`);
}

/** It may be repeated. */
export async function restoreStep(
  caller: Caller,
  id: string,
  step: z.infer<typeof STEP>,
): Promise<void> {
  await perform(caller, step, await requireUnderWay(caller, id, step.kind === "stage"));
}

/** One of a backup's TsFiles. With long text it can be larger than a request's body, so it is spooled. */
export async function restoreFile(
  caller: Caller,
  id: string,
  target: { database: string; table?: string },
  read: ReadUpload,
): Promise<void> {
  await requireUnderWay(caller, id);
  const spool = new Spool(caller.env.FILES);
  try {
    await restorePart(caller, target, (await spool.fill(read(IMPORT_BYTES_MAX))).source);
  } finally {
    await spool.discard();
  }
}
