/**
 * Stores the MQTT messages of many connections in one write for each database. If one is refused, it is halved until
 * each reading at fault is alone, so that it spoils no other. A refusal stores nothing, so the halves
 * store nothing twice.
 */

import QuickLRU from "quick-lru";
import type { Principal } from "../../core/auth/grants.ts";
import { HeadraceError } from "../../core/errors.ts";
import { MQTT_REFUSALS_MAX } from "../../core/limits.ts";
import { defaultDatabaseOf } from "../../core/write/plan.ts";
import type { Message, Share, Verdict } from "../../formats/mqtt/contract.ts";
import { type Payload, readPayload } from "../../formats/mqtt/payload.ts";
import type { Reading } from "../../formats/readings/reading.ts";
import type { Env } from "../../platform/env.ts";
import { logFailure } from "../../platform/log.ts";
import { holdersOf } from "../accounts/authenticate.ts";
import { asExpected } from "../caller.ts";
import { type Reporter, report } from "../write/journal.ts";
import { writeReadings } from "../write/readings.ts";
import { type Attempt, noteRefusal, serve } from "../write/rejections.ts";
import { mqttAttempt } from "./login.ts";

/** Holds a write of several users, so that nothing passes but by the privileges of each tablet's own. */
const NOBODY: Principal = { id: "", name: "", root: false, grants: [] };

/** Connections that were refused last time. They write alone, so that the others need no halving. */
const suspects = new QuickLRU<string, true>({ maxSize: 5000 });

/** A reading, and the place of its message. */
interface Part {
  readonly reading: Reading;
  readonly at: number;
}

interface Sender {
  readonly attempt: Attempt & { readonly principal: Principal };
  readonly key: string;
  readonly parts: Part[];
  /** By the place of their message. */
  readonly faults: Map<number, HeadraceError[]>;
  isSuspect: boolean;
  failure?: HeadraceError;
}

function payloadOf({ topic, payload, refusal }: Message): Payload {
  try {
    if (!refusal) return readPayload(topic, payload);
    return { readings: [], faults: [new HeadraceError(refusal.code, refusal.message)] };
  } catch (error) {
    // Reading is pure, so this would fail again, and hold up every message that it is gathered with.
    logFailure("payload not read", error);
    return { readings: [], faults: [asExpected(error)] };
  }
}

function senderOf(reporter: Reporter, share: Share, principal: Principal): Sender {
  const parts: Part[] = [];
  const faults = new Map<number, HeadraceError[]>();
  for (const [at, message] of share.messages.entries()) {
    const read = payloadOf(message);
    for (const reading of read.readings)
      parts.push({ reading: { ...reading, writer: principal }, at });
    if (read.faults.length > 0) faults.set(at, read.faults);
  }
  const attempt = { ...mqttAttempt(reporter, share.clientId, share.address), principal };
  const key = `${principal.id} ${share.clientId}`;
  return { attempt, key, parts, faults, isSuspect: false };
}

/** Whether the same write would be refused again, however much later. */
function isFinal(error: unknown): error is HeadraceError {
  if (!(error instanceof HeadraceError) || error.retryable) return false;
  return !["NOT_CONFIGURED", "DATA_DAMAGED", "INTERNAL"].includes(error.code);
}

function halves<T>(items: readonly T[]): T[][] {
  const middle = items.length >> 1;
  return [items.slice(0, middle), items.slice(middle)];
}

/** One half after the other, since the later value must win. */
async function writeAlone(sender: Sender, given: readonly Part[]): Promise<void> {
  const { attempt, faults } = sender;
  const parts = given.filter(({ at }) => (faults.get(at)?.length ?? 0) <= MQTT_REFUSALS_MAX);
  if (parts.length === 0) return;
  const { env, principal } = attempt;
  const readings = parts.map(({ reading }) => reading);
  try {
    const { expiredRows } = await serve({ ...attempt, isWrite: () => false }, () =>
      writeReadings(env, readings, { principal }),
    );
    if (expiredRows) sender.isSuspect = true;
  } catch (error) {
    if (!isFinal(error)) throw error;
    sender.isSuspect = true;
    if (parts.length > 1) for (const half of halves(parts)) await writeAlone(sender, half);
    else addFault(sender, parts[0].at, error);
  }
}

function addFault({ faults }: Sender, at: number, error: HeadraceError): void {
  const own = faults.get(at) ?? [];
  faults.set(at, own);
  if (own.push(error) < MQTT_REFUSALS_MAX) return;
  const rest = `A message has ${MQTT_REFUSALS_MAX} bad readings, so those after them were not stored.`;
  own.push(new HeadraceError("TOO_LARGE", rest));
}

/** Gives false if nothing was stored because of some sender's own fault. */
async function writeShared(env: Env, senders: readonly Sender[]): Promise<boolean> {
  const readings = senders.flatMap(({ parts }) => parts.map(({ reading }) => reading));
  // Rows that have outlived their TTL are listed with their sender, so they too need it alone.
  let hasExpired = false;
  try {
    await writeReadings(env, readings, {
      principal: NOBODY,
      isObsolete: async ({ expired }) => {
        hasExpired = expired.count > 0;
        return hasExpired;
      },
    });
    return !hasExpired;
  } catch (error) {
    if (isFinal(error)) return false;
    throw error;
  }
}

/** Senders have no order among them, so their halves go at once. */
async function write(reporter: Reporter, senders: readonly Sender[]): Promise<void> {
  try {
    if (senders.length === 1) await writeAlone(senders[0], senders[0].parts);
    else if (senders.length > 1 && !(await writeShared(reporter.env, senders))) {
      await Promise.all(halves(senders).map((half) => write(reporter, half)));
    }
  } catch (error) {
    const failure = asExpected(error);
    if (!failure.retryable) logFailure("messages not stored", error);
    report(reporter, { faults: { [failure.code]: 1 } });
    for (const sender of senders) sender.failure = failure;
  }
}

/** Databases share no region, so writing them apart costs nothing, and one that fails holds up no other. */
function databasesOf({ parts }: Sender): string {
  return [...new Set(parts.map(({ reading }) => defaultDatabaseOf(reading.target)))].sort().join();
}

function verdictOf({ attempt, key, faults, isSuspect, failure }: Sender): Verdict {
  if (failure) return { failure: { code: failure.code, message: failure.message } };
  if (isSuspect) suspects.set(key, true);
  else suspects.delete(key);
  if (faults.size === 0) return {};
  for (const error of [...faults.values()].flat()) noteRefusal(attempt, error);
  return { refused: Array.from(faults, ([at, [{ code, message }]]) => ({ at, code, message })) };
}

function verdictOfStranger(reporter: Reporter, { clientId, address }: Share): Verdict {
  const error = new HeadraceError(
    "CREDENTIALS_WRONG",
    "The password or the token that this connection logged in with is no longer valid.",
  );
  noteRefusal(mqttAttempt(reporter, clientId, address), error);
  return { failure: { code: error.code, message: error.message } };
}

/** Each share is written with the privileges that the holder of its ticket has now. */
export async function writeMessages(
  reporter: Reporter,
  shares: readonly Share[],
): Promise<Verdict[]> {
  const holders = await holdersOf(
    reporter.env,
    shares.map(({ ticket }) => ticket),
  );
  const senders = shares.map((share) => {
    const principal = holders.get(share.ticket);
    return principal && senderOf(reporter, share, principal);
  });
  const groups = new Map<Sender | string, Sender[]>();
  for (const sender of senders) {
    if (!sender || sender.parts.length === 0) continue;
    const key = suspects.has(sender.key) ? sender : databasesOf(sender);
    const group = groups.get(key) ?? [];
    groups.set(key, group);
    group.push(sender);
  }
  await Promise.all(Array.from(groups.values(), (group) => write(reporter, group)));
  return senders.map((it, at) => (it ? verdictOf(it) : verdictOfStranger(reporter, shares[at])));
}
