import { HeadraceError } from "../../../core/errors.ts";
import { readTablets } from "../../../formats/tsfile/index.ts";
import { open, pointsByGroups, seeded } from "./samples.ts";

/** The code with which reading all of `bytes` ends, or "read". Any other exception is thrown. */
export async function outcomeOfReading(bytes: Uint8Array): Promise<string> {
  try {
    const reader = await open(bytes);
    await pointsByGroups(reader);
    const database = reader.tables.length > 0 ? "db" : "root.db";
    for await (const _ of readTablets(reader, { database }));
    return "read";
  } catch (error) {
    if (error instanceof HeadraceError) return error.code;
    throw error;
  }
}

/** How reading ends for `rounds` copies of `file`, each with a few bytes overwritten. */
export async function outcomesOfDamage(
  file: Uint8Array,
  seed: number,
  rounds: number,
): Promise<Set<string>> {
  const random = seeded(seed);
  const outcomes = new Set<string>();
  for (let round = 0; round < rounds; round++) {
    const bytes = new Uint8Array(file);
    for (let hits = 1 + random(3); hits > 0; hits--) {
      const at = random(bytes.length);
      const byte = [0, 0x7f, 0xff, random(256), bytes[at] ^ (1 << random(8))][random(5)];
      bytes.fill(byte, at, at + [1, 1, 4][random(3)]);
    }
    outcomes.add(
      await outcomeOfReading(bytes).catch((cause) => {
        throw new Error(`Round ${round} of seed ${seed} crashed the reader`, { cause });
      }),
    );
  }
  return outcomes;
}
