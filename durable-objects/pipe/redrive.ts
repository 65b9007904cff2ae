import { stillAmong } from "../../core/pipe/redrive.ts";
import { decodeTablet } from "../../formats/tablet/binary.ts";
import { keepCurrentCells } from "../../storage/index.ts";
import type { Env } from "../common/env.ts";
import { catalogOf, regionAt } from "../common/stubs.ts";
import { framesOf } from "../feed/frames.ts";
import { openSource, seriesIn } from "../region/source.ts";
import type { Cargo } from "./cargo.ts";
import type { RegionTaskSpec } from "./contract.ts";

/**
 * What of a parked event still holds in its region, so that sending it late undoes nothing. A
 * processor that `derivesValues` gives no cells of the source, so its output stays whole.
 */
export async function narrowToCurrent(
  env: Env,
  { region, pipe }: RegionTaskSpec,
  cargo: Cargo,
  derivesValues: boolean,
): Promise<Cargo | null> {
  const { payload } = cargo;
  if (payload.type === "change" && payload.change.kind === "create-series") {
    const patterns = payload.change.devices.map(({ device }) => `${device}.*`);
    const devices = stillAmong(payload.change.devices, await seriesIn(env, region, patterns));
    const change = { ...payload.change, devices };
    return devices.length > 0 ? { ...cargo, payload: { type: "change", change } } : null;
  }
  if (payload.type !== "insert" || derivesValues) return cargo;
  // A region hears of a new table or column only when asked, and their cells would count as gone.
  const version = await catalogOf(env).version();
  const opened =
    (await regionAt(env, region).files(region)) && (await openSource(env, region, version));
  if (!opened) {
    // Its database is gone. Whether the receiver's copy is gone too depends on what the pipe carries.
    return pipe.config.inclusion.includes("schema.database.drop") ? null : cargo;
  }
  const frames = framesOf(
    await keepCurrentCells(payload.frames.map(decodeTablet), opened.source, opened.database),
  );
  return frames.length > 0 ? { ...cargo, payload: { type: "insert", frames } } : null;
}
