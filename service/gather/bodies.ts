/** Gathered messages that are each a body of `/v1/write`, and are answered as that route would. */
import { settingsOf } from "../../core/settings.ts";
import { countPoints } from "../../core/tablet.ts";
import { ticksOf } from "../../core/time.ts";
import { printReceipt, type Written } from "../../core/write/receipt.ts";
import type { Share, Stored, Verdict } from "../../formats/gather/contract.ts";
import { pointsOfReading } from "../../formats/readings/reading.ts";
import { readWriteBody, type WriteContent, type WriteMessage } from "../../formats/write-body.ts";
import type { Reporter } from "../write/journal.ts";
import { type Protocol, writeBatch } from "./batch.ts";

function pointsOf(content: WriteContent): number {
  const counts =
    "tablets" in content ? content.tablets.map(countPoints) : content.readings.map(pointsOfReading);
  return counts.reduce((sum, count) => sum + count, 0);
}

/** Refusals are listed under `route`. */
export function writeBodies(
  reporter: Reporter,
  route: string,
  shares: readonly Share<WriteMessage>[],
): Promise<Verdict[]> {
  const { precision } = settingsOf(reporter.env);
  const receipts = new Map<Written, string>();
  const replyOf = (content: WriteContent, written: Written): Stored => {
    const receipt = receipts.get(written) ?? printReceipt(written.receipt);
    receipts.set(written, receipt);
    // A write with expired rows has had no other part.
    const { expiredRows } = written;
    return { points: expiredRows ? written.points : pointsOf(content), receipt, expiredRows };
  };
  const protocol: Protocol<WriteMessage> = {
    attemptOf: ({ clientId: agent, address }) => ({
      ...reporter,
      route,
      sender: () => ({ address, agent }),
      isWrite: () => true,
    }),
    read(message, at, sender) {
      const { payload, receivedAt = Date.now(), producer: id, sequence } = message;
      const part = sender.add(at, readWriteBody(payload, message, ticksOf(receivedAt, precision)));
      if (id !== undefined && sequence !== undefined)
        part.run = { user: sender.attempt.principal.id, id, first: sequence, last: sequence };
    },
    repliesOf({ parts }, { messages }) {
      const replies: (Stored | null)[] = messages.map(() => null);
      for (const { at, content, written } of parts)
        if (written) replies[at] = replyOf(content, written);
      return replies;
    },
  };
  return writeBatch(reporter, protocol, shares);
}
