import { Buffer } from "node:buffer";
import { z } from "@hono/zod-openapi";
import type { Literal } from "../../core/statement/select.ts";

/** The value of one `?` in a statement. */
export const PARAMETER = z
  .union([
    z.null(),
    z.boolean(),
    z.number(),
    z.bigint(),
    z.string(),
    z.object({
      type: z.literal("DOUBLE"),
      value: z.union([z.number(), z.bigint(), z.enum(["NaN", "Infinity", "-Infinity"])]),
    }),
    z.object({ type: z.literal("TIMESTAMP"), value: z.string() }),
    z.object({ type: z.literal("BLOB"), value: z.base64() }),
  ])
  .openapi("Parameter");

export function literalOf(parameter: z.infer<typeof PARAMETER>): Literal {
  if (parameter === null) return { kind: "null", text: "null" };
  if (typeof parameter === "string") return { kind: "string", text: parameter };
  if (typeof parameter === "boolean") return { kind: "boolean", text: String(parameter) };
  if (typeof parameter !== "object") {
    return {
      kind:
        typeof parameter === "bigint" || Number.isSafeInteger(parameter) ? "integer" : "decimal",
      text: String(parameter),
    };
  }
  if (parameter.type === "BLOB")
    return { kind: "blob", text: Buffer.from(parameter.value, "base64").toString("hex") };
  return {
    kind: parameter.type === "DOUBLE" ? "decimal" : "instant",
    text: String(parameter.value),
  };
}
