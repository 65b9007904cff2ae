import type { Point } from "./lines.ts";

/** The pace of a series is judged by so many steps on each side, since it may change. */
const NEARBY_STEPS = 4;
/** Between one step, however late, and two. */
const STEADY_FACTOR = 1.75;
/** Of events that come at random, about one step in a thousand is this long. */
const UNSTEADY_FACTOR = 10;
const STEADY_TOLERANCE = 0.2;

/**
 * The places of the points that no line may reach from the one before, because readings are
 * missing there. Nothing stored says that one was due, so it shows in a step far longer than usual.
 */
export function gapsIn(points: readonly Point[]): Set<number> {
  const steps = points.slice(1).map(({ time }, at) => Number(time - points[at].time));
  const gaps = new Set<number>();
  for (const [at, step] of steps.entries()) {
    const nearby = steps.slice(Math.max(0, at - NEARBY_STEPS), at + NEARBY_STEPS + 1);
    const { followsNull } = points[at + 1];
    if (followsNull && steps.length === 1) gaps.add(at + 1);
    if (step <= STEADY_FACTOR * Math.min(...nearby)) continue;
    const usual = nearby.sort((a, b) => a - b)[(nearby.length - 1) >> 1];
    const alike = nearby.filter((it) => Math.abs(it - usual) <= STEADY_TOLERANCE * usual);
    const isSteady = 3 * alike.length >= 2 * (nearby.length - 1);
    if (step > usual * (isSteady || followsNull ? STEADY_FACTOR : UNSTEADY_FACTOR))
      gaps.add(at + 1);
  }
  return gaps;
}
