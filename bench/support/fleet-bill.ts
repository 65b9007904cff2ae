/** A fleet's month from the counts of a short run, beside what the product's model says of it. */
import { estimateFleet, type Fleet } from "../../core/cost/fleet.ts";
import {
  billFor,
  MESSAGES_PER_REQUEST,
  MONTH_SECONDS,
  OBJECT_GB,
  scaleUsage,
  type Usage,
} from "../../core/cost/prices.ts";
import { settingsOf } from "../../core/settings.ts";
import { billOf } from "./billed.ts";
import { sumOf } from "./contender.ts";
import { FLEET, type FleetRun, type Transport, WRITES_PER_SECOND } from "./fleet.ts";

export interface FleetBill {
  readonly rowsEach: number;
  readonly callsEach: number;
  readonly countedDollars: number;
  readonly modelDollars: number;
}

function usedBy(
  { counters, writes, consumerRequests, logLines }: FleetRun,
  transport: Transport,
): Usage {
  const callsOf = (...methods: string[]): number =>
    sumOf(counters.objects.flatMap(({ calls }) => methods.map((it) => calls[it] ?? 0)));
  const { rowsWritten, rowsRead, objectRequests, r2ClassA, r2ClassB } = billOf(counters);
  const isHttp = transport.startsWith("http");
  const appends = callsOf("append", "appendAll");
  const messages = callsOf("webSocketMessage");
  // A local run has one isolate, whose requests share calls. In production none may.
  const unshared = isHttp ? writes - appends : 0;
  const requests = isHttp ? writes : transport === "mqtt-gateway" ? appends : 0;
  return {
    workerRequests: requests + consumerRequests,
    logEvents: logLines,
    objectRequests: objectRequests + unshared - messages + messages / MESSAGES_PER_REQUEST,
    // Every object that took a call counts as awake all the time.
    objectGbSeconds: (counters.objects.length * OBJECT_GB * writes) / WRITES_PER_SECOND,
    rowsWritten,
    rowsRead,
    r2Writes: r2ClassA,
    r2Reads: r2ClassB,
  };
}

/** A short run cannot count CPU time or a month's storage, so those are the model's on both sides. */
export function billOfFleet(
  run: FleetRun,
  transport: Transport,
  readers: Pick<Fleet, "groups" | "pipes">,
): FleetBill {
  const route = transport === "mqtt-gateway" ? "mqtt" : transport;
  const fleet = { ...FLEET, ...readers, route, rows: 1, queriesPerMinute: 0, regions: 1 };
  const model = estimateFleet(fleet, settingsOf({}));
  const modelled = Object.fromEntries(model.meters.map(({ meter, used }) => [meter, used]));
  const each = scaleUsage(usedBy(run, transport), 1 / run.writes);
  const month = { ...modelled, ...scaleUsage(each, WRITES_PER_SECOND * MONTH_SECONDS) };
  return {
    rowsEach: each.rowsWritten ?? 0,
    callsEach: each.objectRequests ?? 0,
    countedDollars: billFor(month).dollars,
    modelDollars: model.dollars,
  };
}
