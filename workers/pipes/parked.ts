import { isAuthChange } from "../../core/auth/change.ts";
import { printAuthChange } from "../../core/auth/print.ts";
import { MIB } from "../../core/limits.ts";
import { settingsOf } from "../../core/settings.ts";
import { allSettled } from "../../durable-objects/common/async.ts";
import type { Env } from "../../durable-objects/common/env.ts";
import type { ParkedEvent, Pipe } from "../../durable-objects/pipe/contract.ts";
import { printChange } from "../../formats/sql/print.ts";
import { decodeTablet, readFrames } from "../../formats/tablet/binary.ts";
import { type JsonOptions, tabletJson } from "../../formats/tablet/json.ts";
import { tasksOf } from "./status.ts";

const PARKED_PAGE = 1000;
const PARKED_PAGE_BYTES = 4 * MIB;

/** The id of a parked event. The pipe's creation time keeps it from naming one of a successor. */
function idOf({ creationTime }: Pipe, task: string, key: number): string {
  return `${creationTime}.${task}.${key}`;
}

function keysIn(pipe: Pipe, task: string, ids: readonly string[]): number[] {
  const keys = ids.map((id) => Number(id.slice(id.lastIndexOf(".") + 1)));
  return keys.filter((key, at) => Number.isSafeInteger(key) && ids[at] === idOf(pipe, task, key));
}

function parkedJson(
  env: Env,
  options: JsonOptions,
  pipe: Pipe,
  region: string,
  event: ParkedEvent,
): string {
  const { key, change, frames, ...about } = event;
  const { precision } = settingsOf(env);
  const sql =
    change &&
    (isAuthChange(change) ? printAuthChange(change, pipe.dialect) : printChange(change, precision));
  const head = JSON.stringify({
    id: idOf(pipe, region, key),
    region,
    ...about,
    ...(sql && { sql: sql.join("; ") }),
  });
  const tablets = readFrames(frames).map((frame) => tabletJson(decodeTablet(frame), options));
  return `${head.slice(0, -1)},"tablets":[${tablets}]}`;
}

/** The JSON of the parked events that follow the id `after`, task by task. */
export async function parkedPage(
  env: Env,
  pipe: Pipe,
  query: JsonOptions & { readonly after: string },
): Promise<string> {
  const tasks = [...tasksOf(env, pipe)];
  const from = tasks.findIndex(([region]) => keysIn(pipe, region, [query.after]).length > 0);
  const messages: string[] = [];
  let bytes = 0;
  let last: string | null = null;
  for (const [region, task] of tasks.slice(Math.max(0, from))) {
    const [after = 0] = keysIn(pipe, region, [query.after]);
    const page = await task.parked(after, PARKED_PAGE - messages.length, PARKED_PAGE_BYTES - bytes);
    for (const event of page?.events ?? []) {
      messages.push(parkedJson(env, query, pipe, region, event));
      bytes += event.frames.length;
      last = idOf(pipe, region, event.key);
    }
    if (page?.hasMore) return `{"messages":[${messages}],"next":${JSON.stringify(last)}}`;
  }
  return `{"messages":[${messages}],"next":null}`;
}

/** Without `ids`, everything is redriven. */
export async function judgeParked(
  env: Env,
  pipe: Pipe,
  action: "redrive" | "discard",
  ids?: readonly string[],
): Promise<{ accepted: string[]; stale: string[] }> {
  const taken = await allSettled(
    Array.from(tasksOf(env, pipe), async ([region, task]) => {
      const keys = ids ? await task[action](keysIn(pipe, region, ids)) : await task.redrive(null);
      return keys.map((key) => idOf(pipe, region, key));
    }),
  );
  const accepted = taken.flat();
  return { accepted, stale: ids?.filter((id) => !accepted.includes(id)) ?? [] };
}
