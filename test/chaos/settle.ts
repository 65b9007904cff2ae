/** After the last fault: waits for the backlog to go, and then for silence. */
import { setTimeout as sleep } from "node:timers/promises";
import { eventually, type Service } from "../support/service.ts";

const DAY_MS = 86_400_000;
/** The longest pause between a pipe's retries. */
const BACKOFF_MS_MAX = 60_000;
/** How long the same complaints may stand before they are taken for final. */
const STALL_MS = 30_000;
const SETTLE_MS_MAX = 300_000;

/** Gives what `look` still complains of when that has stopped changing, or else nothing. */
async function untilNone(look: () => Promise<string[]>): Promise<string[]> {
  const deadline = Date.now() + SETTLE_MS_MAX;
  let last = { text: "", since: Date.now() };
  for (;;) {
    // On a busy machine, a request can meet a connection that has just been closed as idle.
    const complaints = await eventually(look, STALL_MS);
    const text = complaints.join();
    if (text !== last.text) last = { text, since: Date.now() };
    if (text === "" || Date.now() > Math.min(deadline, last.since + STALL_MS)) return complaints;
    await sleep(1000);
  }
}

export async function drain(source: Service, backlog: () => Promise<string[]>): Promise<string[]> {
  await eventually(() => source.advanceClock(BACKOFF_MS_MAX));
  return untilNone(backlog);
}

/** In the end a whole day passes with no call, no alarm and no row written. */
export function fallSilent(service: Service): Promise<string[]> {
  return untilNone(async () => {
    await service.resetCounters();
    await service.advanceClock(DAY_MS);
    await sleep(500);
    return (await service.counters()).objects
      .filter((it) => Object.keys(it.calls).length + it.alarms + it.rowsWritten > 0)
      .map(({ className, name }) => `${className} ${name} is still at work`);
  });
}
