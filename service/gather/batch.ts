/** Stores a gatherer's batch. Each share is written with the privileges that its ticket's holder has now. */
import QuickLRU from "quick-lru";
import { HeadraceError } from "../../core/errors.ts";
import {
  errorOf,
  failureOf,
  type Message,
  type Origin,
  type Share,
  type Verdict,
} from "../../formats/gather/contract.ts";
import { logFailure } from "../../platform/log.ts";
import { holdersOf } from "../accounts/authenticate.ts";
import { asExpected } from "../caller.ts";
import type { Reporter } from "../write/journal.ts";
import { type Attempt, noteRefusal } from "../write/rejections.ts";
import { groupsOf } from "./groups.ts";
import { Sender } from "./sender.ts";
import { GroupWriter } from "./store.ts";

/** What differs between the protocols that are gathered. */
export interface Protocol<M extends Message> {
  /** A connection as the sender of a refused write. */
  attemptOf(origin: Origin): Attempt;
  /** Adds the message's parts to its sender. What it throws refuses the message. */
  read(message: M, at: number, sender: Sender): void;
  /** Given where each message is a whole write, with a reply of its own. */
  repliesOf?(sender: Sender, share: Share<M>): Verdict["stored"];
}

/** Connections that were refused last time. They write alone, so that the others need no halving. */
const suspects = new QuickLRU<string, true>({ maxSize: 5000 });

function read<M extends Message>(protocol: Protocol<M>, share: Share<M>, sender: Sender): void {
  for (const [at, message] of share.messages.entries()) {
    try {
      if (message.refusal) sender.refuse(at, errorOf(message.refusal));
      else protocol.read(message, at, sender);
    } catch (error) {
      // Reading is pure, so even a fault of ours would come again, and hold up the connection for ever.
      if (!(error instanceof HeadraceError)) logFailure("message not read", error);
      sender.refuse(at, asExpected(error));
    }
  }
  if (share.numbers && !sender.hasOwnProducer) sender.number(share.numbers);
}

function nameOf(sender: Sender): string {
  const { attempt, parts, hasOwnProducer } = sender;
  return `${attempt.principal.id} ${hasOwnProducer ? parts[0].run?.id : attempt.sender().agent}`;
}

function verdictOf({ attempt, faults }: Sender, stored: Verdict["stored"]): Verdict {
  if (faults.size === 0) return { stored };
  for (const error of [...faults.values()].flat()) noteRefusal(attempt, error);
  return { stored, refused: Array.from(faults, ([at, [error]]) => ({ at, ...failureOf(error) })) };
}

function verdictOfStranger(attempt: Attempt): Verdict {
  const error = new HeadraceError(
    "CREDENTIALS_WRONG",
    "The password or the token that this connection logged in with is no longer valid.",
  );
  noteRefusal(attempt, error);
  return { failure: failureOf(error) };
}

export async function writeBatch<M extends Message>(
  reporter: Reporter,
  protocol: Protocol<M>,
  shares: readonly Share<M>[],
): Promise<Verdict[]> {
  const holders = await holdersOf(
    reporter.env,
    shares.map(({ ticket }) => ticket),
  );
  const senders = shares.map((share) => {
    const principal = holders.get(share.ticket);
    const sender = principal && new Sender(protocol.attemptOf(share), principal);
    if (sender) read(protocol, share, sender);
    return sender;
  });
  const groups = groupsOf(
    senders.filter((it) => it !== undefined),
    (sender) => suspects.has(nameOf(sender)),
  );
  const writer = new GroupWriter(reporter, protocol.repliesOf !== undefined);
  await Promise.all(groups.map((group) => writer.write(group)));
  return senders.map((sender, at) => {
    if (!sender) return verdictOfStranger(protocol.attemptOf(shares[at]));
    if (sender.failure) return { failure: failureOf(sender.failure) };
    if (sender.isSuspect) suspects.set(nameOf(sender), true);
    else suspects.delete(nameOf(sender));
    return verdictOf(sender, protocol.repliesOf?.(sender, shares[at]));
  });
}
