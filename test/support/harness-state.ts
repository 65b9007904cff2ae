/** What the harness must remember across restarts, kept in the data directory. */
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { ObjectName } from "./worker/protocol.ts";

export class HarnessState {
  readonly #file: string;
  readonly #saved: { clockOffsetMs: number; objectsById: Record<string, ObjectName> };

  constructor(dataDir: string) {
    this.#file = join(dataDir, "harness.json");
    this.#saved = existsSync(this.#file)
      ? JSON.parse(readFileSync(this.#file, "utf8"))
      : { clockOffsetMs: 0, objectsById: {} };
  }

  get clockOffsetMs(): number {
    return this.#saved.clockOffsetMs;
  }

  get objects(): ObjectName[] {
    return Object.values(this.#saved.objectsById);
  }

  advanceClock(ms: number): void {
    this.#saved.clockOffsetMs += ms;
    this.#save();
  }

  /** Gives the name under which the object was first seen. */
  register({ id, ...object }: ObjectName & { id: string }): string {
    if (!Object.hasOwn(this.#saved.objectsById, id)) {
      this.#saved.objectsById[id] = object;
      this.#save();
    }
    return this.#saved.objectsById[id].name;
  }

  #save(): void {
    writeFileSync(this.#file, JSON.stringify(this.#saved));
  }
}
