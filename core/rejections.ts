/** Refused writes, counted and bounded. An isolate gathers one, and the Rejections object merges them. */

export interface Rejection {
  readonly firstAt: number;
  readonly lastAt: number;
  /** How often this sender was refused for this cause. */
  readonly count: number;
  /** Of the latest one. */
  readonly requestId: string;
  readonly route: string;
  /** The user's id. Without `authenticated`, only the name that the sender claimed. */
  readonly user: string | null;
  readonly authenticated: boolean;
  readonly address: string | null;
  readonly userAgent: string | null;
  readonly code: string;
  readonly message: string;
  /** Set for line protocol, whose other lines were stored. */
  readonly badLines?: number;
}

type Counts = Readonly<Record<string, number>>;

export interface Journal {
  /** The newest first. */
  readonly rejections: readonly Rejection[];
  /** Refused writes by error code, those that the list has dropped too. */
  readonly refused: Counts;
  /** Requests of any route that got a 5xx, by error code. */
  readonly faults: Counts;
}

export const EMPTY_JOURNAL: Journal = { rejections: [], refused: {}, faults: {} };

/** With the bounds on a rejection's texts, a journal fits one stored row. */
const REJECTIONS_MAX = 200;

/** Whoever has not logged in can claim any name, so all of them count as one sender. */
function senderOf({ authenticated, user, address }: Rejection): string {
  return authenticated ? JSON.stringify([user, address]) : "";
}

function isRepeat(a: Rejection, b: Rejection): boolean {
  return (
    a.message === b.message &&
    a.route === b.route &&
    a.user === b.user &&
    a.authenticated === b.authenticated &&
    a.address === b.address &&
    a.userAgent === b.userAgent
  );
}

/** The sender with the most entries gives up its oldest, so a flood hides nobody else. */
function dropOne(rejections: Rejection[]): void {
  const counts = new Map<string, number>();
  let most = 0;
  let victim = 0;
  rejections.forEach((rejection, at) => {
    const sender = senderOf(rejection);
    const count = (counts.get(sender) ?? 0) + 1;
    counts.set(sender, count);
    if (count >= most) [most, victim] = [count, at];
  });
  rejections.splice(victim, 1);
}

function sum(a: Counts, b: Counts): Counts {
  const counts = { ...a };
  for (const [code, count] of Object.entries(b)) counts[code] = (counts[code] ?? 0) + count;
  return counts;
}

export function merged(journal: Journal, news: Journal): Journal {
  const rejections = [...journal.rejections];
  for (const rejection of news.rejections.toReversed()) {
    const at = rejections.findIndex((it) => isRepeat(it, rejection));
    const [known] = at < 0 ? [] : rejections.splice(at, 1);
    rejections.unshift(
      known
        ? {
            ...(known.lastAt > rejection.lastAt ? known : rejection),
            firstAt: Math.min(known.firstAt, rejection.firstAt),
            count: known.count + rejection.count,
          }
        : rejection,
    );
  }
  rejections.sort((a, b) => b.lastAt - a.lastAt);
  while (rejections.length > REJECTIONS_MAX) dropOne(rejections);
  return {
    rejections,
    refused: sum(journal.refused, news.refused),
    faults: sum(journal.faults, news.faults),
  };
}
