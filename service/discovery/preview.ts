import { type Attributes, bareKey, withDialect } from "../../core/attributes/keys.ts";
import { isDoubleLiving, isUnlimitedHalf, parseSource } from "../../core/attributes/pipe-source.ts";
import { readScope, requireCommon, seesTable, treeScope } from "../../core/auth/checks.ts";
import type { DiscoveryConfig } from "../../core/discovery/config.ts";
import type { MalformedName } from "../../core/discovery/names.ts";
import { HeadraceError } from "../../core/errors.ts";
import { patternsOfPrefix } from "../../core/pattern/paths.ts";
import { intersectScopes, scopeOf, scopeOfNames, uniteScopes } from "../../core/pattern/scope.ts";
import type { Scope, Selection } from "../../core/selection.ts";
import { settingsOf } from "../../core/settings.ts";
import type { Model } from "../../core/tablet.ts";
import { ticksOf } from "../../core/time.ts";
import { parseTopic } from "../../core/topic.ts";
import { openDiscovery } from "../../plugins/discoverers/discovery.ts";
import { schemaCatalog } from "../../rpc/catalog.ts";
import type { Caller } from "../caller.ts";
import { seriesPages } from "../series-pages.ts";
import { requireRows } from "../sql/listings.ts";
import { inLowerCase } from "../sql/topics.ts";

export interface PreviewRequest {
  readonly dialect: Model;
  readonly attributes: Attributes;
  /** Whose rules apply, in the few cases where they differ. */
  readonly kind?: "topic" | "pipe";
}

export interface Preview {
  readonly matches: string[];
  readonly malformed: MalformedName[];
  readonly warnings: string[];
  /** What a double-living pipe would select in the other dialect. */
  readonly otherHalf?: Preview & { readonly dialect: Model };
}

interface Parsed {
  readonly kind: "topic" | "pipe";
  readonly config: { readonly selection: Selection; readonly discovery: DiscoveryConfig | null };
  /** As its discoverer reads them. */
  readonly attributes: Attributes;
  readonly warnings: string[];
}

/** Without a `kind` they are a topic's, unless they are spelled as a pipe's or only fit a pipe. */
function parse({ env }: Caller, { dialect, attributes, kind }: PreviewRequest): Parsed {
  const { precision } = settingsOf(env);
  const context = { dialect, precision, now: ticksOf(Date.now(), precision) };
  const asPipe = (): Parsed => ({
    kind: "pipe",
    ...parseSource(withDialect(attributes, dialect), context),
    attributes,
  });
  const isPrefixed = Object.keys(attributes).some((key) => bareKey("source", key) !== key);
  if (kind ? kind === "pipe" : isPrefixed) return asPipe();
  try {
    return {
      kind: "topic",
      ...parseTopic(attributes, context),
      attributes: inLowerCase(attributes),
    };
  } catch (error) {
    if (kind || !(error instanceof HeadraceError)) throw error;
    const parsed = asPipe();
    const warning = `These attributes fit only a pipe. For a topic: ${error.message}`;
    return { ...parsed, warnings: [warning, ...parsed.warnings] };
  }
}

/** The tables or series in `scope` that exist now, as far as the caller may know of them. */
async function namesIn(
  { env, principal }: Caller,
  selection: Selection,
  scope: Scope,
): Promise<string[]> {
  const databases = (await schemaCatalog(env).databases()).filter(({ model, name }) =>
    scope.mayTouch(model, name),
  );
  if (selection.model === "table") {
    return databases.flatMap(({ name: database, tables }) =>
      tables
        .filter(
          ({ name }) => scope.hasTable(database, name) && seesTable(principal, database, name),
        )
        .map(({ name }) => `${database}.${name}`),
    );
  }
  const known = uniteScopes(treeScope(principal, "READ_SCHEMA"), readScope(principal));
  const visible = intersectScopes(scope, known);
  const { patterns, prefixes } = selection.include;
  const pages = seriesPages(
    env,
    databases.filter(({ model, name }) => visible.mayTouch(model, name)),
    [...patterns, ...prefixes.flatMap(patternsOfPrefix)],
  );
  const names: string[] = [];
  for await (const devices of pages) {
    for (const { device, series } of devices) {
      for (const { name } of series)
        if (visible.hasSeries(device, name)) names.push(`${device}.${name}`);
    }
    requireRows(names.length, "Narrow its paths.");
  }
  return names;
}

async function previewIn(caller: Caller, dialect: Model, parsed: Parsed): Promise<Preview> {
  const { kind, config, attributes } = parsed;
  const warnings = [...parsed.warnings];
  if (kind === "pipe" && isUnlimitedHalf(withDialect(attributes, dialect), dialect)) {
    warnings.push(
      `The ${dialect} half would be made STOPPED: only the other half is limited, so this one would send everything.`,
    );
  }
  const { selection } = config;
  const within = async (...scopes: Scope[]): Promise<string[]> =>
    (await namesIn(caller, selection, intersectScopes(scopeOf(selection), ...scopes))).sort();
  if (!config.discovery) return { matches: await within(), malformed: [], warnings };
  // A discoverer connects to wherever its attributes say.
  requireCommon(caller.principal, "SYSTEM");
  const discovery = await openDiscovery(attributes, { dialect, env: caller.env });
  const { names, malformed } = await discovery.discover().finally(discovery.close);
  return {
    matches: await within(scopeOfNames(dialect, names)),
    malformed,
    warnings: [...warnings, ...discovery.warnings],
  };
}

/** What a topic or a pipe with these attributes would select now. Nothing is stored. */
export async function preview(caller: Caller, request: PreviewRequest): Promise<Preview> {
  const parsed = parse(caller, request);
  const own = await previewIn(caller, request.dialect, parsed);
  if (parsed.kind === "topic" || !isDoubleLiving(request.attributes)) return own;
  const dialect = request.dialect === "tree" ? "table" : "tree";
  const other = parse(caller, { ...request, dialect, kind: "pipe" });
  return { ...own, otherHalf: { dialect, ...(await previewIn(caller, dialect, other)) } };
}
