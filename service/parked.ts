import type { z } from "zod";
import { groupBy } from "../core/groups.ts";
import { MIB, PARKED_PAGE_MAX } from "../core/limits.ts";
import type { DeliveryState } from "../core/reader.ts";
import {
  type LetterName,
  movedName,
  type PageRequest,
  type ParkedPage,
  type RedriveOutcome,
} from "../delivery/dead-letters.ts";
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

/** A task's region. The task that sends the catalog's changes has only an id. */
interface Place {
  readonly id: string;
  readonly databaseId?: number;
  readonly addedTo?: number;
}

const SEVERITY: Record<DeliveryState, number> = { done: 0, pending: 1, parked: 2 };

/**
 * What was redriven of devices that have moved is passed to the tasks of later regions. A task lets go
 * only of what the next has stored, so they are asked in that order, and the worst answer stands.
 */
export async function outcomesOf<At extends Place>(
  places: readonly At[],
  letters: readonly { readonly id: string; readonly place: Place; readonly key: number }[],
  ask: (place: At, names: LetterName[]) => Promise<RedriveOutcome[] | null>,
): Promise<Outcomes> {
  const outcomes = new Map<string, RedriveOutcome>();
  const ageOf = ({ addedTo = 0 }: Place): number => addedTo;
  const askAt = async (at: At): Promise<void> => {
    const asked = letters.filter(
      ({ id, place }) =>
        place.id === at.id ||
        (outcomes.has(id) && place.databaseId === at.databaseId && ageOf(place) < ageOf(at)),
    );
    const names = asked.map(({ place, key }) =>
      place.id === at.id ? key : movedName(place.id, key),
    );
    const found = names.length > 0 ? await ask(at, names) : null;
    for (const [index, outcome] of found?.entries() ?? []) {
      const { id } = asked[index];
      const known = outcomes.get(id);
      if (!known || SEVERITY[outcome.state] > SEVERITY[known.state]) outcomes.set(id, outcome);
    }
  };
  const oldestFirst = places.toSorted((a, b) => ageOf(a) - ageOf(b));
  for (const some of groupBy(oldestFirst, ageOf).values()) await Promise.all(some.map(askAt));
  return {
    outcomes: letters.flatMap(({ id }) => {
      const outcome = outcomes.get(id);
      return outcome ? { id, ...outcome } : [];
    }),
  };
}

export const PARKED_IDS = IDS.brand<"checked">();
export type ParkedIds = z.infer<typeof PARKED_IDS>;
