import { customType } from "drizzle-orm/sqlite-core";

/** A blob as plain bytes. drizzle's own blob column would copy it into a Node `Buffer`. */
export const bytes = customType<{ data: Uint8Array; driverData: ArrayBuffer | Uint8Array }>({
  dataType: () => "blob",
  fromDriver: (value) => (value instanceof Uint8Array ? value : new Uint8Array(value)),
});
