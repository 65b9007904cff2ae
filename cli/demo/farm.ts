/** A wind farm whose readings depend on the time alone, so writing one again changes nothing. */
import type { TabletInput } from "../../clients/typescript/index.ts";
import { type Precision, ticksOf } from "../../core/time.ts";

const TURBINES = ["north", "north", "north", "south", "south", "south"].map((site, at) => ({
  site,
  id: `t${at + 1}`,
}));
const WIND_MPS = { cutIn: 3, rated: 12 };
const RATED_KW = 3000;
const RATED_RPM = 14;

/** A slow front, gusts and turbulence, which reach each turbine a little later. */
function windAt(epochMs: number, turbine: number): number {
  const wave = (periodS: number): number =>
    Math.sin((2 * Math.PI * (epochMs / 1000 - 40 * turbine)) / periodS);
  return 8.5 + 3 * wave(7300) + 1.2 * wave(610) + 0.4 * wave(47);
}

function loadAt(wind: number): number {
  return Math.min(1, Math.max(0, (wind - WIND_MPS.cutIn) / (WIND_MPS.rated - WIND_MPS.cutIn)));
}

/** Each turbine as a device under `root.wind`, and as rows of the table `wind.turbines`. */
export function readings(epochsMs: readonly number[], precision: Precision): TabletInput[] {
  const timestamps = epochsMs.map((ms) => ticksOf(ms, precision));
  return TURBINES.flatMap(({ site, id }, turbine): TabletInput[] => {
    const winds = epochsMs.map((ms) => windAt(ms, turbine));
    const columns = Object.entries({
      wind_speed: winds,
      rpm: winds.map((wind) => RATED_RPM * loadAt(wind)),
      power_kw: winds.map((wind) => RATED_KW * loadAt(wind) ** 3),
    }).map(([name, values]) => ({
      name,
      type: "DOUBLE" as const,
      values: values.map((value) => Math.round(100 * value) / 100),
    }));
    const tags = Object.entries({ site, turbine: id }).map(([name, value]) => ({
      name,
      type: "STRING" as const,
      category: "TAG" as const,
      values: epochsMs.map(() => value),
    }));
    return [
      { model: "tree", device: `root.wind.${site}.${id}`, aligned: true, timestamps, columns },
      {
        model: "table",
        database: "wind",
        table: "turbines",
        timestamps,
        columns: [...tags, ...columns],
      },
    ];
  });
}
