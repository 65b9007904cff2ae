/**
 * Small writes that one isolate has for one region at the same moment share a call, which costs far
 * more than a write does. This only saves work: it is the region that has writes share a row, from
 * whatever isolates they come.
 *
 * The first write that finds a call under way collects the others for one turn, and calls for all.
 * The platform ends a request whose client has gone, so that work is handed to `waitUntil`. Should it
 * end all the same, the others give up after a while, with an outcome that is unknown.
 */
import QuickLRU from "quick-lru";
import { fail, type Outcome, unwrap } from "../../core/errors.ts";
import { SMALL_WRITE_BYTES } from "../../core/limits.ts";
import { Wakeup } from "../../platform/async.ts";
import type { Env } from "../../platform/env.ts";
import { type AppendRequest, type AppendResult, regionAt } from "../../rpc/region.ts";

const WRITES_PER_CALL_MAX = 256;
/** As long as `waitUntil` keeps a request alive. */
const ANSWER_MS = 30_000;
/** What began this long ago and has not ended may have lost its request, so nothing more joins it. */
const STALE_MS = 1000;

interface Call {
  readonly since: number;
  readonly requests: AppendRequest[];
  readonly answered: Wakeup;
  isCollecting: boolean;
  answer?: PromiseSettledResult<Outcome<AppendResult>[]>;
}

/** The latest call to each region, until it is answered. */
const latest = new QuickLRU<string, Pick<Call, "since"> | Call>({ maxSize: 1000 });

function forget(region: string, call: Pick<Call, "since">): void {
  if (latest.peek(region) === call) latest.delete(region);
}

async function collect(env: Env, call: Call): Promise<void> {
  const [{ region }] = call.requests;
  await scheduler.wait(0);
  call.isCollecting = false;
  [call.answer] = await Promise.allSettled([regionAt(env, region).appendAll(call.requests)]);
  forget(region.id, call);
  call.answered.wakeAll();
}

async function join(call: Call, request: AppendRequest): Promise<AppendResult> {
  // What the requests have in common by reference is sent once.
  const at = call.requests.push({ ...request, region: (call.requests[0] ?? request).region }) - 1;
  await call.answered.wait(0, ANSWER_MS);
  const answer = call.answer ?? fail("UNAVAILABLE", "A region did not answer in time. Try again.");
  if (answer.status === "rejected") throw answer.reason;
  return unwrap(answer.value[at]);
}

/** As the region's `append`. */
export function appendInCompany(
  env: Env,
  request: AppendRequest,
  waitUntil: (work: Promise<unknown>) => void,
): Promise<AppendResult> {
  const { region, entries } = request;
  if (entries.length > 1 || entries[0].tablets.length > SMALL_WRITE_BYTES)
    return regionAt(env, region).append(request);
  const since = Date.now();
  const before = latest.get(region.id);
  if (!before || since - before.since > STALE_MS) {
    const alone = { since };
    latest.set(region.id, alone);
    return regionAt(env, region)
      .append(request)
      .finally(() => forget(region.id, alone));
  }
  if ("requests" in before && before.isCollecting && before.requests.length < WRITES_PER_CALL_MAX)
    return join(before, request);
  const call: Call = { since, requests: [], answered: new Wakeup(), isCollecting: true };
  latest.set(region.id, call);
  const answer = join(call, request);
  waitUntil(collect(env, call));
  return answer;
}
