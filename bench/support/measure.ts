import type { Rounds } from "../section.ts";

export function percentile(samples: readonly number[], percent: number): number {
  const sorted = [...samples].sort((a, b) => a - b);
  return sorted[Math.max(0, Math.ceil((percent / 100) * sorted.length) - 1)];
}

/** Runs `round` once to warm up and then once for each sample, telling it how long to take. */
export async function inRounds<T>(effort: Rounds, round: (ms: number) => Promise<T>): Promise<T[]> {
  await round(effort.warmUpMs);
  const samples: T[] = [];
  while (samples.length < effort.rounds) samples.push(await round(effort.roundMs));
  return samples;
}

/** Each of `clients` repeats `step` for as long as `goesOn`. Gives the steps done per second. */
export async function stepsPerSecond(
  clients: number,
  goesOn: (started: number, elapsedMs: number) => boolean,
  step: (client: number) => Promise<unknown>,
): Promise<number> {
  const start = performance.now();
  let steps = 0;
  const loops = Array.from({ length: clients }, async (_, client) => {
    while (goesOn(steps, performance.now() - start)) {
      steps++;
      await step(client);
    }
  });
  await Promise.all(loops);
  return (1000 * steps) / (performance.now() - start);
}
