/** A ConfigNode as it was when a pipe began: its databases, tables, templates and TTLs. */
import type { TableSchema } from "../../../core/catalog/schema.ts";
import { PATH_NODES_MAX } from "../../../core/limits.ts";
import { canonicalDevice, splitPath } from "../../../core/path.ts";
import { isExactOrSubtree } from "../../../core/pattern/path-pattern.ts";
import { narrowToScope } from "../../../core/pattern/scope.ts";
import {
  creatingDatabase,
  creatingTable,
  creatingTemplate,
  PLAN,
  pathOfRule,
  readDatabase,
  readTable,
  readTemplate,
  refuseAccounts,
  type SentDatabase,
  type SentTemplate,
  ttlOf,
} from "./config-plans.ts";
import type { Seal } from "./envelope.ts";
import { PipeReader } from "./reader.ts";
import { type SnapshotScope, scopeOfSeal } from "./snapshot-scope.ts";
import { changing, type Step } from "./steps.ts";

const FILE = { schema: "4", ttl: "5" };
const KIND = { inner: 0, database: 1, table: 6 };
const BEING_DROPPED = 2;
const HAS_ALTERED_COLUMNS = -(2 ** 31);
/** IoTDB's own, which its pipes leave out. */
const INTERNAL = /^(root\.)?__(audit|system)(\.|$)/;

interface Node {
  readonly name: string;
  readonly templateId?: number;
  readonly children: readonly Node[];
  /** Whether it is a database, or lies above one. */
  readonly isUpper: boolean;
  readonly database?: SentDatabase;
  readonly table?: TableSchema;
}

function readTableNode(from: PipeReader): TableSchema | undefined {
  const table = readTable(from);
  const status = from.u8();
  let count = from.i32();
  if (count === HAS_ALTERED_COLUMNS) {
    from.list(from.svarint(), () => [from.varText(), from.u8()]);
    count = from.i32();
  }
  const dropped = new Set(from.list(count, () => from.text()));
  const columns = table.columns.filter(({ name }) => !dropped.has(name));
  return status === BEING_DROPPED ? undefined : { ...table, columns };
}

/** Nodes come after their children. A database has all that are not yet of another. */
function readTree(bytes: Uint8Array): Node[] {
  const from = new PipeReader(bytes, "the snapshot of databases");
  const nodes: Node[] = [];
  while (from.remaining > 0) {
    const [kind, name] = [from.u8(), from.text()];
    if (kind === KIND.table) {
      nodes.push({ name, children: [], isUpper: false, table: readTableNode(from) });
      continue;
    }
    const templateId = from.i32();
    if (kind === KIND.database) {
      const children = nodes.splice(nodes.findLastIndex(({ isUpper }) => isUpper) + 1);
      nodes.push({ name, templateId, children, isUpper: true, database: readDatabase(from) });
    } else if (kind === KIND.inner) {
      const children = nodes.splice(nodes.length - from.i32());
      nodes.push({ name, templateId, children, isUpper: children.some((it) => it.isUpper) });
    } else from.refuse("holds an unknown kind of node");
  }
  return nodes;
}

function* stepsOf(
  { name, templateId, children, database }: Node,
  above: readonly string[],
  templates: readonly SentTemplate[],
  scope: SnapshotScope,
): Generator<Step> {
  const nodes = [...above, name];
  const path = nodes.join(".");
  if (INTERNAL.test(path) || nodes.length > PATH_NODES_MAX) return;
  if (database?.model === "table") {
    if (!scope.table.mayTouch("table", database.database)) return;
    if (scope.includes(PLAN.createDatabase)) yield* creatingDatabase(database);
    for (const { table } of scope.includes(PLAN.createTable) ? children : []) {
      if (table && scope.table.hasTable(database.database, table.name))
        yield* creatingTable(database.database, table);
    }
    return;
  }
  if (above.length > 0 && !scope.tree.mayTouch("tree", canonicalDevice(path))) return;
  // Its TTL as it is now comes in the file of TTLs.
  if (database && scope.includes(PLAN.createDatabase))
    yield* creatingDatabase({ ...database, ttlMs: undefined });
  const template = templates.find(({ id }) => id === templateId)?.template;
  if (template !== undefined && scope.includes(PLAN.setTemplate))
    yield changing({ kind: "set-template", template, at: path });
  for (const child of children) yield* stepsOf(child, nodes, templates, scope);
}

function readTemplates(bytes: Uint8Array | undefined): SentTemplate[] {
  if (!bytes?.length) return [];
  const from = new PipeReader(bytes, "the snapshot of templates");
  // The next number to give.
  from.i32();
  return from.items(() => readTemplate(from));
}

/** Rules above the pipe's paths are set on those. The longest wins, so it comes last. */
function* ttlSteps(bytes: Uint8Array, { tree }: SnapshotScope): Generator<Step> {
  const from = new PipeReader(bytes, "the snapshot of TTLs");
  const rules = from
    .items(() => ({ path: pathOfRule(from.text()), ttlMs: ttlOf(from.i64()) }))
    .filter(({ path, ttlMs }) => !INTERNAL.test(path) && (path !== "root" || ttlMs !== null))
    .sort((a, b) => splitPath(a.path).length - splitPath(b.path).length);
  for (const { path, ttlMs } of rules) {
    for (const pattern of narrowToScope([`${path}.**`], tree)) {
      if (isExactOrSubtree(pattern) && pattern.endsWith(".**"))
        yield changing({ kind: "set-ttl", path: pathOfRule(pattern), ttlMs });
    }
  }
}

export function* readConfigSnapshot(
  [main = new Uint8Array(0), second]: readonly (Uint8Array | undefined)[],
  parameters: Seal["parameters"],
): Generator<Step> {
  const scope = scopeOfSeal(parameters);
  if (parameters.fileType === FILE.ttl) {
    if (scope.includes(PLAN.setTtl)) yield* ttlSteps(main, scope);
    return;
  }
  if (parameters.fileType !== FILE.schema) refuseAccounts();
  const templates = readTemplates(second);
  if (scope.includes(PLAN.createTemplate)) yield* templates.map(creatingTemplate);
  for (const root of readTree(main)) yield* stepsOf(root, [], templates, scope);
}
