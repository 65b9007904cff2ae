import type { z } from "zod";
import { MIB, PARKED_PAGE_MAX } from "../core/limits.ts";
import type { PageRequest, ParkedPage, RedriveOutcome } from "../delivery/dead-letters.ts";
import { IDS } from "../delivery/subscriptions/consumer-input.ts";

/** A page stops growing here. As JSON it is a few times larger, and still fits an isolate. */
const PAGE_BYTES = 4 * MIB;

export interface Parked<Item> {
  readonly messages: readonly Item[];
  /** The id to go on after; null at the end. */
  readonly next: string | null;
}

/** Each of a reader's tasks has dead letters of its own. A page takes them task by task. */
export async function pageOfParked<Item extends { id: string }>(
  tasks: readonly ((room: Omit<PageRequest, "after">) => Promise<ParkedPage<Item> | null>)[],
  sizeOf: (item: Item) => number,
): Promise<Parked<Item>> {
  const messages: Item[] = [];
  let bytes = 0;
  for (const read of tasks) {
    const page = await read({
      limit: PARKED_PAGE_MAX - messages.length,
      maxBytes: PAGE_BYTES - bytes,
    });
    for (const item of page?.items ?? []) {
      messages.push(item);
      bytes += sizeOf(item);
    }
    if (page?.hasMore) return { messages, next: messages[messages.length - 1].id };
  }
  return { messages, next: null };
}

/** An id that names nothing of this reader's is left out. */
export interface Outcomes {
  readonly outcomes: readonly (RedriveOutcome & { readonly id: string })[];
}

export const PARKED_IDS = IDS.brand<"checked">();
export type ParkedIds = z.infer<typeof PARKED_IDS>;
