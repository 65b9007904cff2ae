/**
 * What a release says, inside its archive, of the data that it left. Kept archives cannot be made
 * again, so fields may be added here, and none may change its meaning.
 */

/** Stored in pipes in place of a port, which another run could not count on. It never resolves. */
export const RECEIVER = "https://receiver.invalid";
/** Every pipe sends this header, whose value is stored sealed. */
export const SEALED_HEADER = { name: "x-key", value: "open sesame" };

/** A request, and what its reply must hold. A later release may answer with more fields. */
export interface Exchange {
  readonly method: string;
  readonly path: string;
  readonly body?: unknown;
  readonly options?: {
    readonly headers?: Record<string, string>;
    readonly auth?: { user: string; password: string } | { token: string } | null;
  };
  readonly reply: { readonly status: number; readonly body?: unknown };
}

/** All that a reader has still to get: each point as `column@time=value`, a deletion as "delete". */
export interface Debt {
  readonly name: string;
  readonly owed: readonly string[];
  readonly inOrder?: boolean;
}

export interface Notes {
  /** The Worker's clock when it was stopped. */
  stoppedAt: number;
  readonly vars: Record<string, string>;
  /** Hold at any time, also after a compaction, and in a restore of the backup. */
  readonly facts: Exchange[];
  /** Made once and in order. They use what clients held, and set stopped work going. */
  readonly steps: Exchange[];
  /** Each subscribes to the topic of its own name. */
  readonly groups: Debt[];
  /** Each sends to the receiver's path of its own name. */
  readonly pipes: Debt[];
  /** Come to hold once the work that was under way has finished. */
  readonly outcomes: Exchange[];
  /** The only regions that report an error. */
  readonly losses: { database: string; lostEntries: number[] }[];
}

export interface JsonTablet {
  readonly timestamps: readonly (number | bigint)[];
  readonly columns: readonly { name: string; category?: string; values: readonly unknown[] }[];
}

export function pointsOf(tablets: readonly JsonTablet[]): string[] {
  return tablets.flatMap(({ timestamps, columns }) => {
    const fields = columns.filter(({ category = "FIELD" }) => category === "FIELD");
    return timestamps.flatMap((time, row) =>
      fields.flatMap(({ name, values }) =>
        values[row] === null ? [] : `${name}@${time}=${values[row]}`,
      ),
    );
  });
}
