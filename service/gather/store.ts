/**
 * Stores a group of senders in one write. If that is refused, it is halved until each part at fault
 * is alone, so that it spoils no other. Nothing is stored twice by that: a refusal stores nothing,
 * and a region knows the sequences that it has. It refuses a write of which it has only some, so
 * halving also parts what is repeated from what is new.
 */
import type { Principal } from "../../core/auth/grants.ts";
import { HeadraceError } from "../../core/errors.ts";
import { halvesOf } from "../../core/halves.ts";
import { settingsOf } from "../../core/settings.ts";
import type { Tablet } from "../../core/tablet.ts";
import { type Reading, tabletsOfReadings } from "../../formats/readings/reading.ts";
import type { Env } from "../../platform/env.ts";
import { logFailure } from "../../platform/log.ts";
import { asExpected } from "../caller.ts";
import { ingest } from "../write/ingest.ts";
import { type Reporter, report } from "../write/journal.ts";
import type { Produced } from "../write/producer.ts";
import { serve } from "../write/rejections.ts";
import type { Part, Sender } from "./sender.ts";

/** Holds a write of several users, so that nothing passes but by the privileges of each tablet's own. */
const NOBODY: Principal = { id: "", name: "", root: false, grants: [] };

/** Whether the same write would be refused again, however much later. */
function isFinal(error: unknown): error is HeadraceError {
  if (!(error instanceof HeadraceError) || error.retryable) return false;
  return !["NOT_CONFIGURED", "DATA_DAMAGED", "INTERNAL"].includes(error.code);
}

/** In the parts' order. Readings that follow each other share tablets where they can. */
function tabletsOf(env: Env, parts: readonly Part[]): Tablet[] {
  const { precision, timeZone: zone } = settingsOf(env);
  const lists: (readonly Tablet[])[] = [];
  const readings: Reading[] = [];
  const endReadings = (): void => {
    if (readings.length > 0) lists.push(tabletsOfReadings(readings.splice(0), { precision, zone }));
  };
  for (const { content } of parts) {
    if ("readings" in content) for (const reading of content.readings) readings.push(reading);
    else {
      endReadings();
      lists.push(content.tablets);
    }
  }
  endReadings();
  return lists.flat();
}

function runsOf(parts: readonly Part[]): Produced[] {
  const runs: Produced[] = [];
  for (const { run } of parts) {
    if (!run) continue;
    const before = runs.at(-1);
    const goesOn =
      before?.id === run.id && before.user === run.user && before.last + 1 === run.first;
    if (goesOn) runs[runs.length - 1] = { ...before, last: run.last };
    else runs.push(run);
  }
  return runs;
}

/** Gives false, and stores nothing, if a row has outlived its TTL and `mayExpire` is not set. */
async function writeParts(
  env: Env,
  parts: readonly Part[],
  principal: Principal,
  mayExpire: boolean,
): Promise<boolean> {
  let isDeclined = false;
  const written = await ingest(env, tabletsOf(env, parts), {
    principal,
    producers: runsOf(parts),
    messages: parts.length,
    isObsolete: async ({ expired }) => {
      isDeclined = !mayExpire && expired.count > 0;
      return isDeclined;
    },
  });
  for (const part of isDeclined ? [] : parts) part.written = written;
  return !isDeclined;
}

export class GroupWriter {
  readonly #reporter: Reporter;
  readonly #countsEach: boolean;

  /** With `countsEach`, a part with expired rows is written alone, so that it is told of its own. */
  constructor(reporter: Reporter, countsEach: boolean) {
    this.#reporter = reporter;
    this.#countsEach = countsEach;
  }

  /** Leaves the outcome in the senders. They have no order among them, so their halves go at once. */
  async write(senders: readonly Sender[]): Promise<void> {
    try {
      if (senders.length === 1) await this.#writeAlone(senders[0], senders[0].parts);
      else if (!(await this.#writeShared(senders)))
        await Promise.all(halvesOf(senders).map((half) => this.write(half)));
    } catch (error) {
      const failure = asExpected(error);
      if (!failure.retryable) logFailure("messages not stored", error);
      report(this.#reporter, { faults: { [failure.code]: 1 } });
      for (const sender of senders) sender.failure = failure;
    }
  }

  /** Expired rows are listed with their sender, so they too need it alone. */
  async #writeShared(senders: readonly Sender[]): Promise<boolean> {
    const parts = senders.flatMap((sender) => sender.parts);
    try {
      return await writeParts(this.#reporter.env, parts, NOBODY, false);
    } catch (error) {
      if (isFinal(error)) return false;
      throw error;
    }
  }

  /** One half after the other, since the later value must win. */
  async #writeAlone(sender: Sender, given: readonly Part[]): Promise<void> {
    const parts = given.filter((part) => !sender.isGivenUp(part));
    if (parts.length === 0) return;
    const { env, principal } = sender.attempt;
    const mayExpire = parts.length === 1 || !this.#countsEach;
    try {
      await serve({ ...sender.attempt, isWrite: () => false }, () =>
        writeParts(env, parts, principal, mayExpire),
      );
    } catch (error) {
      if (!isFinal(error)) throw error;
      // Its device cannot be asked whether to risk a second copy, and that is better than none.
      if (error.code === "SEQUENCE_EXPIRED" && parts.length === 1 && !sender.hasOwnProducer) {
        parts[0].run = undefined;
        return this.#writeAlone(sender, parts);
      }
      if (parts.length === 1) sender.refuse(parts[0].at, error);
    }
    const { written } = parts[0];
    sender.isSuspect ||= !written || written.expiredRows !== undefined;
    if (written || parts.length === 1) return;
    for (const half of halvesOf(parts)) await this.#writeAlone(sender, half);
  }
}
