import type { Retype } from "../../core/catalog/change.ts";
import { treeDeviceId, treeDevicePath } from "../../core/device.ts";
import { quoted } from "../../core/errors.ts";
import { READ_BYTES_MAX } from "../../core/limits.ts";
import { partPath } from "../../core/path.ts";
import { requireSurvival, surelySurvives } from "../../core/retype.ts";
import type { Rows } from "../../core/tablet.ts";
import { ALL_TIME } from "../../core/time.ts";
import { decodeTablet } from "../../formats/tablet/decode.ts";
import { type CellsHost, localSource } from "./local-source.ts";

/**
 * Refuses a change of type that a stored value would not survive, and holds up no write meanwhile.
 * Call `readStored` until it gives null, and then `finish` with no await before the change.
 */
export class RetypeCheck {
  readonly #state: CellsHost;
  readonly #retype: Retype;
  /** The device or the table. */
  readonly #owner: string;
  readonly #column: string;
  #through: number | null;

  /** `through` is that of an earlier check, which this one goes on from. */
  constructor(state: CellsHost, retype: Retype, through: number | null = null) {
    const { deletion } = retype;
    this.#state = state;
    this.#retype = retype;
    this.#through = through;
    [this.#owner, this.#column] =
      deletion.model === "tree"
        ? partPath(deletion.patterns[0])
        : [deletion.table, deletion.column as string];
  }

  /** The log index up to which all has passed. */
  get through(): number {
    return this.#through ?? 0;
  }

  /** Null when all that is unchecked is still in the unflushed log. */
  readStored(): Promise<void> | null {
    const isCaughtUp = this.#through !== null && this.#through >= this.#state.files.flushedIndex;
    return isCaughtUp ? null : this.#scan();
  }

  finish(): void {
    const { log } = this.#state;
    while (this.through < log.lastIndex) {
      for (const entry of log.readForFlush(this.through + 1, READ_BYTES_MAX)) {
        for (const frame of entry.kind === "insert" ? entry.frames : []) {
          const { header } = frame;
          const owner = header.model === "tree" ? header.device : header.table;
          if (owner === this.#owner) this.#check(decodeTablet(frame));
        }
        this.#through = entry.index;
      }
    }
  }

  async #scan(): Promise<void> {
    const { database, log } = this.#state;
    const { lastIndex } = log;
    const source = localSource(this.#state, database, (it) => it.progressIndex > this.through);
    const table = database.model === "table" ? this.#owner : null;
    for await (const device of source.devices({
      table,
      range: ALL_TIME,
      accepts: (id) => table !== null || treeDevicePath(id) === this.#owner,
      among: table === null ? [treeDeviceId(this.#owner)] : undefined,
    })) {
      const scan = { fields: [this.#column], range: ALL_TIME, descending: false };
      for await (const stretch of device.stretches(scan)) {
        if (stretch.summary?.fields.every((it) => surelySurvives(it, this.#retype.into))) continue;
        this.#check(await stretch.read());
      }
    }
    this.#through = lastIndex;
  }

  #check({ timestamps, columns }: Rows): void {
    const column = columns.find(({ name }) => name === this.#column);
    const what = quoted(`${this.#owner}.${this.#column}`);
    if (column) requireSurvival(what, timestamps, column, this.#retype.into);
  }
}
