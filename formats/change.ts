import { z } from "zod";
import type { AuthChange } from "../core/auth/change.ts";
import { checkedPermission, type Permission } from "../core/auth/grants.ts";
import { isVerifier } from "../core/auth/password.ts";
import type { Change } from "../core/catalog/schema.ts";
import { COLUMNS_MAX, NAME_CHARACTERS_MAX, REGIONS_PER_DATABASE_MAX } from "../core/limits.ts";
import { canonicalDevice, canonicalMeasurement, canonicalName, parsePath } from "../core/path.ts";
import { canonicalPattern } from "../core/pattern/path-pattern.ts";
import { CLOCK_LIMIT, NODE_MAX } from "../core/stamp.ts";
import { partsOf } from "../core/statement/expression.ts";
import { CATEGORIES, DATA_TYPES } from "../core/tablet.ts";
import { TIME_MAX, TIME_MIN } from "../core/time.ts";
import { parseTreeExpression } from "./sql/index.ts";
import { through } from "./through.ts";
import { isWellFormed } from "./utf8.ts";

// A change from another deployment goes into logs that are trusted from then on, so this lets
// through only what a statement could have made here.

function hasDistinctNames(items: readonly { name: string }[]): boolean {
  return new Set(items.map(({ name }) => name)).size === items.length;
}

export const TEXT = z.string().refine(isWellFormed, "It is not well-formed Unicode");
const PATH = through(z.string(), (path) => parsePath(path).join("."));
export const DEVICE = through(z.string(), canonicalDevice);
export const PATTERNS = z.array(through(z.string(), canonicalPattern));
const SPARES = z.object({ patterns: PATTERNS, prefixes: z.array(TEXT) }).optional();
const DATABASE = through(z.string(), (name) => canonicalName(name, "database"));
const TABLE = through(z.string(), (name) => canonicalName(name, "table"));
export const COLUMN = through(z.string(), (name) => canonicalName(name, "column"));
const MEASUREMENT = through(z.string(), canonicalMeasurement);
const TTL = z.int().nonnegative().nullable();
const TYPE = z.enum(DATA_TYPES);
/** An encoding or a compression. It is printed into SQL as it stands. */
const KEYWORD = z.string().regex(/^[A-Z][A-Z0-9_]{0,31}$/);

const TIME = z
  .string()
  .refine(
    (text) => /^-?\d{1,19}$/.test(text) && BigInt(text) >= TIME_MIN && BigInt(text) <= TIME_MAX,
    "A time is a 64-bit integer in decimal",
  );
export const RANGE = z.object({ start: TIME, end: TIME });

const COLUMNS = z
  .array(
    z
      .object({
        name: COLUMN,
        type: TYPE,
        category: z.enum(CATEGORIES),
        comment: TEXT.optional(),
        from: MEASUREMENT.optional(),
      })
      .refine(({ name }) => name !== "time", "The time column is not declared")
      .refine(
        ({ type, category }) => category === "FIELD" || type === "STRING",
        "TAG and ATTRIBUTE columns are STRING",
      ),
  )
  .max(COLUMNS_MAX)
  .refine(hasDistinctNames, "A column is declared twice");

export const STAMP = z.tuple([z.int().min(0).max(CLOCK_LIMIT), z.int().min(0).max(NODE_MAX)]);
const LABELS = z.record(TEXT, TEXT).optional();
/** Every query of its device parses it, and pipes print it into SQL. */
const VIEW = through(TEXT, (text) => {
  const expression = parseTreeExpression(text, { precision: "ns", zone: "UTC", now: 0n });
  for (const part of partsOf(expression)) if (part.kind === "path") parsePath(part.path);
  return text;
});
const PLAIN_SERIES = z.object({
  name: MEASUREMENT,
  type: TYPE,
  encoding: KEYWORD.optional(),
  compression: KEYWORD.optional(),
});
const SERIES = PLAIN_SERIES.extend({
  alias: MEASUREMENT.optional(),
  tags: LABELS,
  attributes: LABELS,
  view: VIEW.optional(),
  stamps: z.record(TEXT, STAMP).optional(),
});
const TEMPLATE_SERIES = z
  .array(PLAIN_SERIES)
  .refine(hasDistinctNames, "A series is declared twice");
const TABLE_SCHEMA = z.object({
  name: TABLE,
  columns: COLUMNS,
  ttlMs: TTL.optional(),
  comment: TEXT.optional(),
  timeComment: TEXT.optional(),
});
const VIEW_SCHEMA = TABLE_SCHEMA.extend({
  view: z.object({ prefix: PATH, restrict: z.literal(true).optional() }),
});
const TAGS = z.array(z.tuple([COLUMN, TEXT.nullable()]));

const DELETION = z.discriminatedUnion("model", [
  z.object({ model: z.literal("tree"), patterns: PATTERNS, range: RANGE }),
  z.object({
    model: z.literal("table"),
    database: DATABASE,
    table: TABLE,
    clauses: z.array(z.object({ tags: TAGS, range: RANGE })),
    column: COLUMN.optional(),
    devices: z.literal(true).optional(),
    forgets: z.literal(true).optional(),
  }),
]);

/** Placement belongs to one deployment, so it is left out. */
const OPTIONS = z.object({
  ttlMs: TTL.optional(),
  regionCount: z.int().min(1).max(REGIONS_PER_DATABASE_MAX).optional(),
});

/** Only a tree-model database has a dot in its name. */
const ANY_DATABASE = through(z.string(), (name) =>
  name.includes(".") ? canonicalDevice(name) : canonicalName(name, "database"),
);
const OF_MODEL = { model: z.enum(["tree", "table"]), database: ANY_DATABASE };
export const IN_TABLE = { database: DATABASE, table: TABLE };

const TEMPLATE = TEXT.min(1).max(NAME_CHARACTERS_MAX);
const ACCOUNT = TEXT.max(NAME_CHARACTERS_MAX);
const PERMISSION = through(
  z.discriminatedUnion("model", [
    z.object({ model: z.literal("common"), privilege: z.string() }),
    z.object({ model: z.literal("tree"), privilege: z.string(), pattern: z.string() }),
    z.object({
      model: z.literal("table"),
      privilege: z.string(),
      database: z.string().nullable(),
      table: z.string().nullable(),
    }),
  ]),
  (permission) => checkedPermission(permission as Permission),
);

function ofKind<const Kind extends string, Shape extends z.ZodRawShape>(
  kinds: readonly Kind[],
  shape: Shape,
): z.ZodObject<{ kind: z.ZodLiteral<Kind> } & Shape> {
  return z.object({ kind: z.literal(kinds), ...shape });
}

/** Reads a change from outside, and gives it with canonical names and no unknown member. */
export const CHANGE: z.ZodType<Change | AuthChange> = z
  .discriminatedUnion("kind", [
    ofKind(["create-database"], { ...OF_MODEL, options: OPTIONS }),
    ofKind(["set-database-ttl"], { database: ANY_DATABASE, ttlMs: TTL }),
    ofKind(["drop-database"], OF_MODEL),
    ofKind(["create-table"], { database: DATABASE, schema: TABLE_SCHEMA }),
    ofKind(["add-columns"], { ...IN_TABLE, columns: COLUMNS }),
    ofKind(["drop-column"], { ...IN_TABLE, column: COLUMN }),
    ofKind(["set-table-ttl"], { ...IN_TABLE, ttlMs: TTL.optional() }),
    ofKind(["set-column-type"], { ...IN_TABLE, column: COLUMN, type: TYPE }),
    ofKind(["set-comment"], { ...IN_TABLE, column: COLUMN.optional(), comment: TEXT.nullable() }),
    ofKind(["drop-table"], IN_TABLE),
    ofKind(["drop-devices"], { ...IN_TABLE, devices: z.array(TAGS) }),
    ofKind(["set-view"], { ...IN_TABLE, schema: VIEW_SCHEMA.nullable() }).refine(
      ({ table, schema }) => (schema?.name ?? table) === table,
      "The view has two names",
    ),
    ofKind(["create-template"], {
      template: TEMPLATE,
      aligned: z.boolean(),
      series: TEMPLATE_SERIES,
    }),
    ofKind(["extend-template"], { template: TEMPLATE, series: TEMPLATE_SERIES }),
    ofKind(["drop-template"], { template: TEMPLATE }),
    ofKind(["set-template"], { template: TEMPLATE, at: DEVICE }),
    ofKind(["unset-template"], { template: TEMPLATE, at: DEVICE }),
    ofKind(["set-ttl"], { path: PATH, ttlMs: TTL }),
    ofKind(["unset-ttl"], { path: PATH }),
    ofKind(["create-series"], {
      database: DEVICE,
      devices: z.array(
        z.object({
          device: DEVICE,
          aligned: z.boolean(),
          series: z.array(SERIES).refine(hasDistinctNames, "A series is declared twice"),
        }),
      ),
    }),
    ofKind(["alter-series"], {
      database: DEVICE,
      device: DEVICE,
      aligned: z.boolean(),
      before: SERIES,
      after: SERIES,
    }),
    ofKind(["drop-series"], {
      database: DEVICE,
      patterns: PATTERNS,
      spares: SPARES,
      of: z.enum(["view", "template"]).optional(),
      mount: DEVICE.optional(),
    }),
    ofKind(["delete"], { database: ANY_DATABASE, deletion: DELETION, spares: SPARES }),
    ofKind(["create-user", "alter-user"], {
      name: ACCOUNT,
      verifier: z.string().refine(isVerifier, "It is not a password verifier"),
    }),
    ofKind(["drop-user", "create-role", "drop-role"], { name: ACCOUNT }),
    ofKind(["grant-role", "revoke-role"], { role: ACCOUNT, user: ACCOUNT }),
    ofKind(["grant", "revoke"], {
      grantee: z.object({ kind: z.enum(["user", "role"]), name: ACCOUNT }),
      permissions: z.array(PERMISSION).min(1),
      grantOption: z.boolean(),
      sweeping: z.literal(true).optional(),
    }),
  ])
  .refine(
    (change) => !("model" in change) || change.database.includes(".") === (change.model === "tree"),
    { message: "The database's name is of the other model", when: ({ issues }) => !issues.length },
  );
