// How a pipe learns that its receiver has been put back. Each object there that takes an event, a
// region or the catalog, stores the stream's position with it. The sender keeps a mark for each, and
// sends the marks with every batch. An object that is behind its mark has lost what it acknowledged.

/** What an object that is no region is called in a mark. */
export const CATALOG_STORE = "catalog";

/** A place in a stream. */
export interface Checkpoint {
  readonly position: string;
  /** Every later event of the log, or of the catalog's changes, has a greater index than this. */
  readonly progress: number;
}

/** The last event that an object has of a stream. */
export interface Held extends Checkpoint {
  /** Of its batch. */
  readonly nonce?: string;
}

/**
 * Whether a batch goes over a place in its stream that another batch has had. The sender repeats a
 * batch only under its own nonce, so the other one came from a copy, or from before a restore.
 */
export function overlapsAnother(
  { events, nonce }: { events: readonly { position: string }[]; nonce?: string },
  held: Pick<Held, "position" | "nonce">,
): boolean {
  return events.length > 0 && events[0].position <= held.position && nonce !== held.nonce;
}

export interface Mark {
  /** A region's id at the receiver, or `CATALOG_STORE`. */
  readonly store: string;
  /** The sender's id at the time, which is part of the stream's name. */
  readonly sender: string;
  readonly position: string;
  /** Just before the first event that it took: the place to go back to if it remembers none. */
  readonly first: Checkpoint;
}

/** The receiver lacks events after `since`. */
export interface Gap {
  readonly since: Checkpoint;
  readonly stores: readonly string[];
}

/** What a deployment says of a batch. With `gap` or `forked`, it has not taken all of it. */
export interface Acknowledgement {
  /** For each store that holds some of the events, the last of those, counted from 0. */
  readonly reached: Readonly<Record<string, number>>;
  /** Cells that lost to greater stamps. */
  readonly superseded: number;
  /** One series or column whose values were converted to another type. */
  readonly converted?: string;
  /** The next three come only when the marks were checked. These regions' databases are dropped. */
  readonly dropped?: readonly string[];
  readonly receiver?: Identity;
  readonly gap?: Gap;
  /** The stream has events that this sender did not send, so it is a copy, or has one. */
  readonly forked?: true;
  /** When it asked for the check: its other regions that have sent here, which a copy may not know. */
  readonly senderRegions?: readonly string[];
}

/** What a task has yet to start sending again. */
export interface Refill {
  /** Its log or its changes after this index. Null when none of those is missing. */
  readonly after: number | null;
  /** What it had sent from outside the log is missing too: history, backfills or redriven events. */
  readonly unlogged: boolean;
  /** The ids under which the receiver itself wrote what it may lack. */
  readonly returning: readonly string[];
  /** Those of them that the receiver has forgotten, so that a younger task cannot learn them from it. */
  readonly forgotten?: readonly string[];
  /** What came under those ids up to this index has been sent back already. */
  readonly returnedThrough?: number;
}

/** What one task of a pipe knows of its receiver. It shares the row of the task's position. */
export interface ReceiverState {
  readonly id?: string;
  /** The others that it has had. A copy knows none of those that came after it was made. */
  readonly formerIds?: readonly string[];
  readonly marks: readonly Mark[];
  /** The position of the last event that no replay of the log would bring again. */
  readonly lastUnlogged: string;
  /** The time in the last nonce, in epoch milliseconds. */
  readonly sentAt: number;
  readonly superseded: number;
  readonly converted?: string;
  /** The catalog's count of reasons for doubt, when the marks were last found to hold. */
  readonly doubts: number;
  /** The catalog's count of those, when this task last sent all attributes on. */
  readonly attributeReturns?: number;
  readonly refill?: Refill;
  /** A request that the receiver made before its restore may still land here, until the time `at`. */
  readonly lateRefill?: { readonly at: number; readonly refill: Refill };
  /** Says what could not be sent again. It stays until an operator clears it. */
  readonly gap?: string;
}

export const NEW_RECEIVER: ReceiverState = {
  marks: [],
  lastUnlogged: "",
  sentAt: 0,
  superseded: 0,
  doubts: 0,
};

/** What the sender knows of a batch that it has sent. */
export interface Sent {
  readonly sender: string;
  /** The position of the last event before it. */
  readonly before: string;
  readonly positions: readonly string[];
  readonly progress: number;
}

export function earlierOf(a: Checkpoint, b: Checkpoint): Checkpoint {
  return {
    position: a.position < b.position ? a.position : b.position,
    progress: Math.min(a.progress, b.progress),
  };
}

export function withRefill(state: ReceiverState, more: Refill): ReceiverState {
  const { after, unlogged, returning, forgotten = [] } = state.refill ?? more;
  const afters = [after, more.after].filter((index) => index !== null);
  const refill = {
    after: afters.length > 0 ? Math.min(...afters) : null,
    unlogged: unlogged || more.unlogged,
    returning: [...new Set([...returning, ...more.returning])],
    forgotten: [...new Set([...forgotten, ...(more.forgotten ?? [])])],
  };
  return { ...state, refill };
}

/** Gives `state` itself when the answer holds no news. */
export function acknowledged(
  before: ReceiverState,
  sent: Sent,
  answer: Acknowledgement,
): ReceiverState {
  const { reached, superseded, converted, dropped = [], receiver, gap } = answer;
  let state = before;
  const gone = [...dropped, ...(gap?.stores ?? [])];
  const moved = Object.entries(reached).filter(([, at]) => at < sent.positions.length);
  if (gone.length + moved.length > 0) {
    const marks = new Map(state.marks.map((mark) => [mark.store, mark]));
    for (const store of gone) marks.delete(store);
    for (const [store, at] of moved) {
      const first = marks.get(store)?.first ?? { position: sent.before, progress: sent.progress };
      marks.set(store, { store, sender: sent.sender, position: sent.positions[at], first });
    }
    state = { ...state, marks: [...marks.values()] };
  }
  if (superseded > 0) state = { ...state, superseded: state.superseded + superseded };
  if (converted !== undefined && converted !== state.converted) state = { ...state, converted };
  if (gap) {
    const { position, progress } = gap.since;
    state = withRefill(state, {
      after: progress,
      unlogged: position < state.lastUnlogged,
      returning: [],
    });
  }
  if (!receiver || receiver.id === state.id) return state;
  const forgotten = forgottenIds(state, receiver);
  const returning = [...receiver.formerIds, ...forgotten];
  state = { ...state, id: receiver.id, formerIds: returning.slice(-FORMER_IDS_MAX) };
  return returning.length > 0
    ? withRefill(state, { after: null, unlogged: false, returning, forgotten })
    : state;
}

// Nothing that is stored can tell a deployment that it has been copied or put back. It learns so
// from a peer, which holds more of its batches than it has sent, or fewer than it has acknowledged.
// It then takes a new id, so that its streams start afresh and a clone's go their own way.

export interface Identity {
  /** A UUID, which all its copies share. Once it has been found a copy, a dot and a suffix follow. */
  readonly id: string;
  /** It may lack writes that were made under these ids, so its peers send those back. */
  readonly formerIds: readonly string[];
}

/** A reply names them all. */
export const FORMER_IDS_MAX = 16;
const SUFFIX_CHARACTERS = 13;

function lineageOf(id: string): string {
  return id.split(".", 1)[0];
}

export function wasRenewed(id: string): boolean {
  return id !== lineageOf(id);
}

export function renewed({ id, formerIds }: Identity, uuid: string): Identity {
  return {
    id: `${lineageOf(id)}.${uuid.slice(0, SUFFIX_CHARACTERS)}`,
    formerIds: [...formerIds, id].slice(-FORMER_IDS_MAX),
  };
}

/** The ids that a receiver is known to have had, and that it does not name when it answers as `now`. */
function forgottenIds({ id, formerIds = [] }: ReceiverState, now: Identity): string[] {
  return [...formerIds, ...(id === undefined ? [] : [id])].filter(
    (it) => lineageOf(it) === lineageOf(now.id) && it !== now.id && !now.formerIds.includes(it),
  );
}
