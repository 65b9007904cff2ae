/**
 * Devices that write single rows at the same moment, so that those share entries. Each producer has
 * several writes in flight, and many go to one cell: their receipts tell the model in which order.
 */
import { PRODUCER_WRITES_MIN } from "../../core/limits.ts";
import { parseReceipt } from "../../core/write/receipt.ts";
import { DEVICES, type Plot, pointsOf, tabletOf } from "./points.ts";
import type { Random } from "./random.ts";
import type { Run } from "./run.ts";

const PRODUCERS = 3;

export async function fleetWriter(run: Run, random: Random, plot: Plot): Promise<void> {
  for (let now = 0; run.isStorming; now += random.below(2)) {
    const devices = [random.pick(DEVICES), random.pick(DEVICES)];
    // A region is sure to remember this many of each, however long the retries take.
    const producers = Array.from({ length: PRODUCERS }, (_, at) =>
      Array<string>(random.below(PRODUCER_WRITES_MIN + 1)).fill(`${plot.model} fleet ${at}`),
    );
    const entries = new Set<string>();
    await run.writeAtOnce(
      producers.flat().map((producer) => async (value) => {
        const columns = [{ name: "s2", type: "INT64", values: [value] }];
        const tablets = [tabletOf(plot, random.pick(devices), [now + random.below(2)], columns)];
        const { body } = await run.sequenced(producer, "/v1/write", { tablets });
        const [[region, { last, clock = 0 }]] = parseReceipt(body.receipt);
        if (entries.has(`${region} ${last}`)) run.count("writes that joined an entry");
        entries.add(`${region} ${last}`);
        return { points: pointsOf(tablets), outcome: "acknowledged", place: clock };
      }),
    );
    await run.pause(random, 10);
  }
}
