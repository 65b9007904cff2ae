/** Ways to damage what a running service has stored. */
import { regionOf } from "../write/support.ts";

export function flip(bytes, at) {
  const copy = Uint8Array.from(bytes);
  copy[at < 0 ? copy.length + at : at] ^= 4;
  return copy;
}

/** Gives a function that puts the entry back. */
export async function harmEntry(service, database, index, harm) {
  const object = { className: "Region", name: (await regionOf(service, database)).region };
  const [{ bytes }] = await service.objectSql(object, "SELECT bytes FROM log WHERE idx = ?", index);
  const store = async (content) => {
    await service.objectSql(object, "UPDATE log SET bytes = ? WHERE idx = ?", content, index);
    await service.evict();
  };
  await store(harm(bytes));
  return () => store(bytes);
}
