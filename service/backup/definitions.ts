/** What a backup holds beside data: how it is taken, checked and put back. */

import { z } from "zod";
import type { Attributes } from "../../core/attributes/keys.ts";
import { parseSource } from "../../core/attributes/pipe-source.ts";
import { type UserId, userIdOf, userNameOf } from "../../core/auth/grants.ts";
import { openSecrets } from "../../core/auth/secrets.ts";
import { type AuthState, isLiving, principalOf, snapshotAuth } from "../../core/auth/state.ts";
import type { Schemas } from "../../core/catalog/apply.ts";
import { creationOf } from "../../core/catalog/metadata-log.ts";
import type { Change } from "../../core/catalog/schema.ts";
import { snapshotTemplates } from "../../core/catalog/templates.ts";
import { fail, HeadraceError, quoted } from "../../core/errors.ts";
import { checkName, checkPipeName } from "../../core/names.ts";
import { settingsOf } from "../../core/settings.ts";
import { ticksOf } from "../../core/time.ts";
import { parseTopic } from "../../core/topic.ts";
import type { Pipe } from "../../delivery/pipes/contract.ts";
import { discoverySpecOf, registryOf } from "../../delivery/pipes/contract.ts";
import type { Env } from "../../platform/env.ts";
import { listSubscribeIds } from "../../plugins/discoverers/metadata.ts";
import { configureProcessor } from "../../plugins/processors/index.ts";
import { configureSink } from "../../plugins/sinks/configure.ts";
import { accountsOf } from "../../rpc/accounts.ts";
import { identityCatalog, regionCatalog, schemaCatalog, topicCatalog } from "../../rpc/catalog.ts";
import { startDiscovery } from "../../rpc/discovery.ts";
import { withMetadata } from "../discovery/lists.ts";
import { inLowerCase } from "../sql/topics.ts";
import { TIME } from "../verify/cursor.ts";
import { shapesOf } from "./data.ts";

const ATTRIBUTES = z.record(z.string(), z.string());
const DIALECT = z.enum(["tree", "table"]);

export const TOPIC = z.object({
  name: z.string(),
  dialect: DIALECT,
  attributes: ATTRIBUTES,
  /** As `now` was settled when the topic was made. */
  range: z.object({ start: TIME, end: TIME }),
});
export const PIPE = z.object({
  name: z.string(),
  dialect: DIALECT,
  attributes: z.object({ source: ATTRIBUTES, processor: ATTRIBUTES, sink: ATTRIBUTES }),
  /** Names, since ids are a deployment's own. One that was dropped keeps an id that nobody has. */
  creator: z.string(),
  user: z.string(),
  resolvedAt: z.int(),
});
type SavedTopic = z.infer<typeof TOPIC>;
type SavedPipe = z.infer<typeof PIPE>;

export async function allPipes(env: Env): Promise<Pipe[]> {
  const lists = (["tree", "table"] as const).map((it) => registryOf(env, it).list(it));
  return (await Promise.all(lists)).flat().filter(({ replica }) => !replica);
}

/** TTLs stand apart and are restored after the data, which they would refuse once it has aged. */
function schemaChanges({ databases, ttlRules, templates }: Schemas): {
  schema: Change[];
  ttls: Change[];
} {
  const schema: Change[] = [];
  const ttls = ttlRules.map((rule): Change => ({ kind: "set-ttl", ...rule }));
  for (const { model, name: database, ttlMs, tables, ...rest } of databases) {
    const { regionCount, location, jurisdiction, replicas } = rest;
    const options = { regionCount, location, jurisdiction, replicas };
    schema.push({ kind: "create-database", model, database, options });
    if (ttlMs !== null) ttls.push({ kind: "set-database-ttl", database, ttlMs });
    for (const view of tables.filter((it) => it.view)) schema.push(creationOf(database, view));
    for (const { ttlMs, ...table } of tables.filter((it) => !it.view)) {
      schema.push({ kind: "create-table", database, schema: table });
      if (ttlMs !== undefined)
        ttls.push({ kind: "set-table-ttl", database, table: table.name, ttlMs });
    }
  }
  return { schema: [...schema, ...snapshotTemplates(templates)], ttls };
}

function savedUser(accounts: AuthState, id: UserId): string {
  return isLiving(accounts, id) ? userNameOf(id) : userIdOf(userNameOf(id), "dropped");
}

function restoredUser(accounts: AuthState, saved: string): UserId {
  return principalOf(accounts, saved)?.id ?? userIdOf(userNameOf(saved), "dropped");
}

export async function takeDefinitions(env: Env): Promise<object> {
  const [schemas, accounts] = await Promise.all([
    schemaCatalog(env).schemas(),
    accountsOf(env).withVerifiers(),
  ]);
  const { id, formerIds } = await identityCatalog(env).identity();
  return {
    identity: { id, formerIds },
    shapes: schemas.databases.flatMap((database) => shapesOf(database, database.tables)),
    treeRegions: (await regionCatalog(env).regions()).flatMap(({ id, model, ref }) =>
      model === "tree" && !ref.replica ? id : [],
    ),
    precision: settingsOf(env).precision,
    ...schemaChanges(schemas),
    accounts: snapshotAuth(accounts),
    discovery: await withMetadata(env, listSubscribeIds),
    topics: (await topicCatalog(env).topics()).map((it) =>
      TOPIC.parse({ ...it, range: it.config.selection.range }),
    ),
    pipes: (await allPipes(env)).map((it) =>
      PIPE.parse({
        ...it,
        creator: savedUser(accounts, it.creator),
        user: savedUser(accounts, it.user),
      }),
    ),
  };
}

async function opened(env: Env, owner: string, attributes: Attributes): Promise<Attributes> {
  try {
    return await openSecrets(attributes, settingsOf(env).secretKey ?? undefined);
  } catch (error) {
    if (!(error instanceof HeadraceError)) throw error;
    fail(
      "INVALID_ATTRIBUTE",
      `The secrets of ${owner} are sealed with a key that this deployment lacks. Set HEADRACE_SECRET_KEY as it was where the backup was taken, or add that key after a comma.`,
    );
  }
}

export async function checkTopic(
  env: Env,
  { name, dialect, attributes, range }: SavedTopic,
): Promise<ReturnType<typeof parseTopic>["config"]> {
  checkName(name, "topic");
  const { precision } = settingsOf(env);
  const open = await opened(env, `topic ${quoted(name)}`, attributes);
  const { config } = parseTopic(open, { dialect, precision, now: ticksOf(Date.now(), precision) });
  return { ...config, selection: { ...config.selection, range } };
}

export async function checkPipe(env: Env, pipe: SavedPipe): Promise<Pipe["config"]> {
  const { name, dialect, attributes, resolvedAt } = pipe;
  checkPipeName(name);
  const { precision } = settingsOf(env);
  const open = (section: Attributes): Promise<Attributes> =>
    opened(env, `pipe ${quoted(name)}`, section);
  configureProcessor(await open(attributes.processor), { dialect, precision });
  configureSink(await open(attributes.sink), { dialect, env });
  const now = ticksOf(resolvedAt, precision);
  return parseSource(await open(attributes.source), { precision, now }).config;
}

export async function restoreTopic(env: Env, topic: SavedTopic): Promise<void> {
  const { name, dialect, attributes } = topic;
  if ((await topicCatalog(env).topics()).some((it) => it.name === name)) return;
  const [id, config] = [crypto.randomUUID(), await checkTopic(env, topic)];
  if (config.discovery) {
    const spec = { id, dialect, attributes: inLowerCase(attributes), config: config.discovery };
    await startDiscovery(env, spec);
  }
  await topicCatalog(env).createTopic({ id, name, dialect, attributes, config });
}

/** It comes back stopped. `id` is the same in a repeat, which so finishes an attempt that was cut off. */
export async function restorePipe(env: Env, saved: SavedPipe, id: string): Promise<void> {
  const { name, dialect, attributes } = saved;
  const registry = registryOf(env, dialect);
  if (await registry.find(dialect, name)) return registry.refresh(id);
  const config = await checkPipe(env, saved);
  const discovery = discoverySpecOf(id, { attributes, config });
  if (discovery) await startDiscovery(env, discovery);
  const accounts = await accountsOf(env).list();
  const [creator, user] = [saved.creator, saved.user].map((it) => restoredUser(accounts, it));
  await registry.create([
    { ...saved, creator, user, id, config, ifNotExists: false, state: "STOPPED" },
  ]);
}
