/** What the gateway makes of IoTDB's deletions and changes of schema, for the deployment to apply. */
import { z } from "zod";
import { isAuthChange } from "../../../core/auth/change.ts";
import type { Change } from "../../../core/catalog/schema.ts";
import { COLUMNS_MAX } from "../../../core/limits.ts";
import { CHANGE, COLUMN, DEVICE, IN_TABLE, PATTERNS, RANGE, TEXT } from "../../change.ts";

/** IoTDB names a tag by its place among the table's, from 0. */
const PLACE = z.int().min(0).max(COLUMNS_MAX);
const VALUES = z.array(z.tuple([COLUMN, TEXT]));

/** Takes the devices for which all of this holds. */
const TAG_MATCH = z.object({
  equal: z.array(z.tuple([PLACE, TEXT.nullable()])),
  present: z.array(PLACE),
  /** The tags from this place on are null. */
  nullFrom: PLACE.optional(),
});

/** SQL in pieces, of which a number stands for the tag at that place. */
const CONDITION = z.array(z.union([TEXT, PLACE]));

export const STEP = z.discriminatedUnion("kind", [
  z.object({
    kind: z.literal("change"),
    change: CHANGE.refine((it) => !isAuthChange(it), "It changes an account") as z.ZodType<Change>,
  }),
  z.object({ kind: z.literal("statement"), dialect: z.enum(["tree", "table"]), sql: TEXT }),
  z.object({ kind: z.literal("expect-database"), database: DEVICE }),
  z.object({ kind: z.literal("activate-template"), devices: z.array(DEVICE) }),
  z.object({ kind: z.literal("delete-points"), patterns: PATTERNS, range: RANGE }),
  z.object({
    kind: z.literal("note-tags"),
    ...IN_TABLE,
    tags: z.array(COLUMN).max(COLUMNS_MAX),
    /** As the table was made, as they were added, or as an old file has them. */
    as: z.enum(["created", "added", "seen"]),
  }),
  z.object({
    kind: z.literal("delete-rows"),
    ...IN_TABLE,
    matches: z.array(TAG_MATCH),
    range: RANGE,
  }),
  z.object({ kind: z.literal("drop-devices"), ...IN_TABLE, condition: CONDITION }),
  z.object({ kind: z.literal("update"), ...IN_TABLE, condition: CONDITION, values: VALUES }),
  z.object({
    kind: z.literal("set-attributes"),
    ...IN_TABLE,
    devices: z.array(z.object({ tags: z.array(TEXT.nullable()), values: VALUES })),
  }),
]);

export type Step = z.infer<typeof STEP>;
export type StepOf<Kind extends Step["kind"]> = Extract<Step, { kind: Kind }>;
export type TagMatch = z.infer<typeof TAG_MATCH>;
export type Condition = z.infer<typeof CONDITION>;

/** Each takes the deployment a few of the calls that one request may make. */
export const STEPS_MAX = 100;

export function changing(change: Change): Step {
  return { kind: "change", change };
}

export function treeStatement(sql: string): Step {
  return { kind: "statement", dialect: "tree", sql };
}
