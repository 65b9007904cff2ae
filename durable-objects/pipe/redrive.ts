import { stillAmong } from "../../core/pipe/redrive.ts";
import { decodeTablet } from "../../formats/tablet/binary.ts";
import type { Env } from "../common/env.ts";
import { framesOf } from "../feed/frames.ts";
import { Present } from "../feed/present.ts";
import { seriesIn } from "../region/source.ts";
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
  { database, derivesValues }: { database: string; derivesValues: boolean },
): Promise<Cargo | null> {
  const { payload } = cargo;
  if (payload.type === "change" && payload.change.kind === "create-series") {
    const patterns = payload.change.devices.map(({ device }) => `${device}.*`);
    const devices = stillAmong(payload.change.devices, await seriesIn(env, region, patterns));
    const change = { ...payload.change, devices };
    return devices.length > 0 ? { ...cargo, payload: { type: "change", change } } : null;
  }
  if (payload.type !== "insert" || derivesValues) return cargo;
  const present = await Present.of(env, region, pipe.dialect, database);
  // The receiver's copy has been dropped too, or is about to be.
  if (present.isDropped && pipe.config.inclusion.includes("schema.database.drop")) return null;
  const frames = framesOf(await present.narrow(payload.frames.map(decodeTablet)));
  return frames.length > 0 ? { ...cargo, payload: { type: "insert", frames } } : null;
}
