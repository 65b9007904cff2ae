/** A month's bill if the deployment's traffic goes on as it has lately. It is a model. */
import { requireCommon } from "../../core/auth/checks.ts";
import { usageOf } from "../../core/cost/model.ts";
import { addUsage, type Bill, billFor } from "../../core/cost/prices.ts";
import { settingsOf } from "../../core/settings.ts";
import { regionAt } from "../../rpc/region.ts";
import type { Caller } from "../caller.ts";
import { visibleRegions } from "./regions.ts";

export async function estimateCost(
  call: Caller,
): Promise<Bill & { isModel: true; regions: object[] }> {
  requireCommon(call.principal, "SYSTEM");
  const live = await visibleRegions(call);
  const counted = await Promise.all(
    live
      .filter(({ ref }) => !ref.replica)
      .map(async ({ id, ref, database, model }) => {
        const traffic = await regionAt(call.env, ref).traffic(ref);
        return traffic ? { region: id, database, model, ...traffic } : [];
      }),
  );
  const regions = counted.flat();
  const usage = regions.reduce((sum, it) => addUsage(sum, usageOf(it, settingsOf(call.env))), {});
  return { isModel: true, ...billFor(usage), regions };
}
