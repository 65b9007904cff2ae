import { isAuthChange } from "../../core/auth/change.ts";
import { printAuthChange } from "../../core/auth/print.ts";
import { settingsOf } from "../../core/settings.ts";
import type { ParkedEvent, Pipe } from "../../delivery/pipes/contract.ts";
import { printChange } from "../../formats/sql/print.ts";
import { allSettled } from "../../platform/async.ts";
import type { Env } from "../../platform/env.ts";
import type { Caller } from "../caller.ts";
import { type Outcomes, outcomesOf, type Parked, type ParkedIds, pageOfParked } from "../parked.ts";
import { requireOwn } from "./lifecycle.ts";
import { tasksOf } from "./status.ts";

/** The id of a parked event. The pipe's creation time keeps it from naming one of a successor. */
function idOf({ creationTime }: Pipe, task: string, key: number): string {
  return `${creationTime}.${task}.${key}`;
}

function keysIn(pipe: Pipe, task: string, ids: readonly string[]): number[] {
  const keys = ids.map((id) => Number(id.slice(id.lastIndexOf(".") + 1)));
  return keys.filter((key, at) => Number.isSafeInteger(key) && ids[at] === idOf(pipe, task, key));
}

export interface ShownEvent extends Omit<ParkedEvent, "key" | "change"> {
  readonly id: string;
  readonly region: string;
  /** A change, as statements. */
  readonly sql?: string;
}

function shown(
  env: Env,
  pipe: Pipe,
  region: string,
  { key, change, ...about }: ParkedEvent,
): ShownEvent {
  const { precision } = settingsOf(env);
  const sql =
    change &&
    (isAuthChange(change) ? printAuthChange(change, pipe.dialect) : printChange(change, precision));
  return { id: idOf(pipe, region, key), region, ...about, sql: sql?.join("; ") };
}

/** Those that follow the id `afterId`. */
export function parkedEvents(
  caller: Caller,
  pipe: Pipe,
  afterId: string,
): Promise<Parked<ShownEvent>> {
  requireOwn(caller, pipe);
  const tasks = [...tasksOf(caller.env, pipe)];
  const from = tasks.findIndex(([region]) => keysIn(pipe, region, [afterId]).length > 0);
  return pageOfParked(
    tasks.slice(Math.max(0, from)).map(([region, task]) => async (room) => {
      const [after = 0] = keysIn(pipe, region, [afterId]);
      const page = await task.parked({ ...room, after });
      return (
        page && { ...page, items: page.items.map((it) => shown(caller.env, pipe, region, it)) }
      );
    }),
    ({ frames }: ShownEvent) => frames.length,
  );
}

/** Stops reporting that the receiver lacks data: the operator has repaired or accepted that. */
export async function acceptGap(caller: Caller, pipe: Pipe): Promise<void> {
  requireOwn(caller, pipe);
  await Promise.all(Array.from(tasksOf(caller.env, pipe).values(), (task) => task.clearGap()));
}

/** Without `ids`, everything is redriven. */
export async function settleParked(
  caller: Caller,
  pipe: Pipe,
  action: "redrive" | "discard",
  ids?: ParkedIds,
): Promise<{ accepted: string[]; stale: string[] }> {
  requireOwn(caller, pipe);
  const taken = await allSettled(
    Array.from(tasksOf(caller.env, pipe), async ([region, task]) => {
      const keys = ids ? await task[action](keysIn(pipe, region, ids)) : await task.redrive(null);
      return keys.map((key) => idOf(pipe, region, key));
    }),
  );
  const accepted = taken.flat();
  return { accepted, stale: ids?.filter((id) => !accepted.includes(id)) ?? [] };
}

export async function eventOutcomes(caller: Caller, pipe: Pipe, ids: ParkedIds): Promise<Outcomes> {
  requireOwn(caller, pipe);
  const places = Array.from(tasksOf(caller.env, pipe), ([id, task]) => ({
    ...pipe.regions.find((region) => region.id === id),
    id,
    task,
  }));
  const letters = places.flatMap((place) =>
    keysIn(pipe, place.id, ids).map((key) => ({ id: idOf(pipe, place.id, key), place, key })),
  );
  return outcomesOf(places, letters, ({ task }, names) => task.outcomes(names));
}
