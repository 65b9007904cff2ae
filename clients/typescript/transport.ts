import type { PollReply } from "../../core/message.ts";
import { BINARY_TYPE, decodePoll } from "../../formats/message.ts";
import type { Connection } from "./connection.ts";
import { withClientErrors } from "./errors.ts";

/** What becomes of leased messages. `release` is a nack that costs no attempt. */
export type Verdict =
  | { readonly action: "commit" | "release" }
  | { readonly action: "nack"; readonly delayMs?: number }
  | { readonly action: "extend"; readonly leaseMs: number };

/** How one consumer reaches one subscription. Both methods outlast an outage of the service. */
export interface Transport {
  /**
   * The next messages; perhaps none, after a while. Once `leaving` aborts it tries no more, but
   * still resolves with whatever had been leased for it, so that those can be handed back.
   */
  receive(leaving: AbortSignal): Promise<PollReply>;
  /** Gives the ids whose lease was no longer this consumer's. */
  settle(verdict: Verdict, ids: readonly string[], giveUp: AbortSignal): Promise<readonly string[]>;
}

export interface PollSettings {
  readonly consumer: string;
  readonly waitMs: number;
  readonly maxMessages: number | undefined;
  readonly leaseMs: number;
}

export function pollingTransport(
  connection: Connection,
  path: string,
  settings: PollSettings,
): Transport {
  return {
    async receive(leaving) {
      const body = await connection.bytes({
        method: "POST",
        path: `${path}/poll`,
        body: settings,
        headers: { accept: BINARY_TYPE },
        retry: "until-aborted",
        waitMs: settings.waitMs,
        lastTry: leaving,
      });
      return withClientErrors(() => decodePoll(body), "BAD_REPLY");
    },

    async settle({ action, ...terms }, ids, giveUp) {
      const reply = await connection.json({
        method: "POST",
        path: `${path}/${action}`,
        body: { ids, ...terms },
        retry: "until-aborted",
        waitMs: 0,
        signal: giveUp,
      });
      return (reply as { stale: string[] }).stale;
    },
  };
}
