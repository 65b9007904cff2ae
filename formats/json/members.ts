import { quoted } from "../../core/errors.ts";
import type { JsonScanner } from "./scanner.ts";

/** Several times what any of these objects has. */
const MEMBERS_MAX = 64;

export type Members = Map<string, unknown>;

/** How to read an object that has one large array, which is typed by its other members. */
export interface BulkObject<Context> {
  /** Names the object in an error. */
  readonly what: string;
  readonly bulkKey: string;
  /** The members without which the array cannot be read. */
  readonly needs: readonly string[];
  readMember(key: string, context: Context): unknown;
  readBulk(members: Members, context: Context): unknown;
}

/**
 * Keys come in any order. The array is read where it stands when what it needs came before it, as
 * it nearly always does, and otherwise once the object has ended. `members` fills as they come.
 */
export function readMembers<Context>(
  scanner: JsonScanner,
  object: BulkObject<Context>,
  context: Context,
  members: Members = new Map(),
): Members {
  let postponedAt = -1;
  for (let key = scanner.firstKey(object.what); key !== null; key = scanner.nextKey()) {
    // The usual rule, that the last one wins, would lose the points under the first.
    if (members.has(key)) scanner.refuse(`the key ${quoted(key)} is given twice`);
    if (members.size === MEMBERS_MAX) scanner.refuse(`${object.what} has too many keys`);
    let value: unknown = null;
    if (scanner.acceptNull()) value = null;
    else if (key !== object.bulkKey) value = object.readMember(key, context);
    else if (object.needs.every((need) => members.has(need)))
      value = object.readBulk(members, context);
    else {
      postponedAt = scanner.at;
      scanner.skipArray(quoted(key));
    }
    members.set(key, value);
  }
  if (postponedAt >= 0) {
    const end = scanner.at;
    scanner.at = postponedAt;
    members.set(object.bulkKey, object.readBulk(members, context));
    scanner.at = end;
  }
  return members;
}
