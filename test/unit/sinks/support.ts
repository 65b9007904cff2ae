import { AttributeReader } from "../../../core/attributes/reader.ts";
import { encodeTablet } from "../../../formats/tablet/binary.ts";
import { parseWriteBody } from "../../../formats/tablet/json.ts";
import { stringifyJson } from "../../support/json.ts";

export const ORIGIN = [{ deployment: "sender", pipe: "pipe" }];

export function framesOf(...tablets: unknown[]) {
  return parseWriteBody(Buffer.from(stringifyJson({ tablets }))).map(encodeTablet);
}

export function treeTablet(device: string, points: Record<number, unknown>, type = "DOUBLE") {
  const columns = [{ name: "s", type, values: Object.values(points) }];
  return { model: "tree", device, timestamps: Object.keys(points).map(Number), columns };
}

/** One FIELD `v` of the device with the tag `id`. */
export function tableTablet(
  name: string,
  id: string,
  points: Record<number, unknown>,
  type = "DOUBLE",
) {
  const [database, table] = name.split(".");
  const values = Object.values(points);
  const columns = [
    { name: "id", type: "STRING", category: "TAG", values: values.map(() => id) },
    { name: "v", type, category: "FIELD", values },
  ];
  return { model: "table", database, table, timestamps: Object.keys(points).map(Number), columns };
}

/** Events from tablets, which have a `model` and no `kind`, and from changes. */
export function eventsOf(contents: readonly object[], first = 1, more = {}): never[] {
  return contents.map((content, at) => ({
    ...("kind" in content
      ? { type: "change", change: content }
      : { type: "insert", frames: framesOf(content) }),
    position: String(first + at).padStart(6, "0"),
    origin: ORIGIN,
    ...more,
  })) as never[];
}

export function readerOf(attributes: Record<string, string>) {
  return new AttributeReader("sink", attributes);
}
