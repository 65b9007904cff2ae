import { z } from "zod";
import { HeadraceError } from "../core/errors.ts";

/** `schema`, then `check`, whose refusal becomes an issue that says where. */
export function through<In, Out>(schema: z.ZodType<In>, check: (value: In) => Out): z.ZodType<Out> {
  return schema.transform((value, context) => {
    try {
      return check(value);
    } catch (error) {
      if (!(error instanceof HeadraceError)) throw error;
      context.addIssue(error.message.replace(/\.$/, ""));
      return z.NEVER;
    }
  });
}
