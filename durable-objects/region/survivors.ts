import { findTable } from "../../core/catalog/lookup.ts";
import type { Database } from "../../core/catalog/schema.ts";
import type { DataSource } from "../../core/data-source.ts";
import type { Deletion } from "../../core/deletion.ts";
import { compareDevices, type DeviceId } from "../../core/device.ts";
import { tagNames } from "../../core/device-rows.ts";
import { READ_BYTES_MAX } from "../../core/limits.ts";
import type { Origin } from "../../core/log-entry.ts";
import { sizeOfRows } from "../../core/rows.ts";
import type { HybridClock, Stamp } from "../../core/stamp.ts";
import type { Tablet } from "../../core/tablet.ts";
import { ALL_TIME, intersectRanges, TIME_MAX } from "../../core/time.ts";
import { type PackedTablets, packEntries } from "../../formats/log-entry.ts";
import { listDocuments, saveDocument } from "../../platform/documents.ts";
import type { Tombstone } from "../../storage/files/manifest.ts";
import { Deletions } from "../../storage/scan/deletions.ts";
import { survivorsOf } from "../../storage/scan/survivors.ts";
import { ConflictCheck } from "./conflict-check.ts";
import { type CellsHost, localSource } from "./local-source.ts";

/** What this file needs of the region's state. */
export interface SurvivorsHost extends CellsHost {
  readonly clock: HybridClock;
  /** Another object once a barrier has been appended. */
  readonly lastBarrier: { readonly dropsDatabase: boolean };
  insertSurvivors(entries: readonly PackedTablets[], origin: Origin): void;
}

// A deletion from another site leaves the cells that are newer than it. Storage goes by their stamps,
// but a reader of the log applies a deletion whole. So the region appends those cells once more.

/** Such a deletion, and how far its survivors have been appended. */
interface Pending {
  readonly tombstone: Tombstone & { readonly stamp: Stamp };
  readonly done?: { readonly device: DeviceId; readonly through: string };
}

const PENDING = "survivors:";
const TABLETS_PER_ROUND = 2000;

/** The region's data before `tombstone`, with that applied, from the files that can hold anything newer. */
function sourceBefore(
  state: SurvivorsHost,
  database: Database,
  tombstone: Pending["tombstone"],
): DataSource {
  return localSource(state, database, ({ clock = 0 }) => clock >= tombstone.stamp[0], tombstone);
}

/** Whether anything that `deletion` names has a greater stamp than `stamp`. */
export async function hasNewerCells(
  state: SurvivorsHost,
  database: Database,
  deletion: Deletion,
  stamp: Stamp,
): Promise<boolean> {
  if (state.clock.reading < stamp[0]) return false;
  const index = state.log.lastIndex + 1;
  const source = sourceBefore(state, database, {
    index,
    deletion,
    origin: [],
    stamp,
    contested: true,
  });
  for await (const _ of survivorsOf(deletion, source, database)) return true;
  if (deletion.model === "tree") return false;
  const { table, column } = deletion;
  const named = new Deletions([{ index, deletion, origin: [] }]);
  const tags = tagNames(findTable(database, table)?.columns ?? []);
  for await (const { attributes } of source.devices({
    table,
    range: ALL_TIME,
    accepts: (id) => named.erasureOf(id, tags, 0) !== null,
  })) {
    if (column === undefined ? attributes.size > 0 : attributes.has(column)) return true;
  }
  return false;
}

/** Gives only what lies after `done`, and tells which device it is at. */
function resumed(
  source: DataSource,
  done: Pending["done"],
  onDevice: (id: DeviceId) => void,
): DataSource {
  const order = (id: DeviceId): number => (done ? compareDevices(id, done.device) : 1);
  return {
    async *devices(request) {
      const accepts = (id: DeviceId): boolean => order(id) >= 0 && request.accepts(id);
      for await (const device of source.devices({ ...request, accepts, from: done?.device })) {
        onDevice(device.id);
        const rest =
          done && order(device.id) === 0
            ? { start: BigInt(done.through) + 1n, end: TIME_MAX }
            : ALL_TIME;
        yield {
          ...device,
          stretches: (scan) =>
            device.stretches({ ...scan, range: intersectRanges(scan.range, rest) }),
        };
      }
    },
  };
}

/** The deletions whose survivors are still to be appended. */
export class Survivors {
  readonly #storage: DurableObjectStorage;
  readonly #state: SurvivorsHost;
  readonly #pending: Map<string, Pending>;

  constructor(storage: DurableObjectStorage, state: SurvivorsHost) {
    this.#storage = storage;
    this.#state = state;
    this.#pending = new Map(listDocuments<Pending>(storage, PENDING));
  }

  get areOwed(): boolean {
    return this.#pending.size > 0;
  }

  /** Call it in the transaction that appends the deletion. */
  owe(tombstone: Pending["tombstone"]): void {
    this.#save(String(tombstone.index), { tombstone });
  }

  /** Appends a bounded part of them. When a barrier comes in between, the next round reads it anew. */
  async appendSome(): Promise<void> {
    const state = this.#state;
    const { database, lastBarrier } = state;
    const [[key, { tombstone, done }]] = this.#pending;
    const tablets: Tablet[] = [];
    let [device, bytes]: [DeviceId, number] = [[], 0];
    let reached: Pending["done"];
    if (!lastBarrier.dropsDatabase) {
      const source = resumed(sourceBefore(state, database, tombstone), done, (id) => {
        device = id;
      });
      for await (const tablet of survivorsOf(tombstone.deletion, source, database)) {
        bytes += sizeOfRows(tablet);
        if (tablets.push(tablet) < TABLETS_PER_ROUND && bytes < READ_BYTES_MAX) continue;
        reached = { device, through: String(tablet.timestamps.at(-1)) };
        break;
      }
    }
    // A cell that has been written again since the deletion must not be followed by its old value.
    const check = new ConflictCheck(state, tablets, { dropsRepeats: false });
    for (let reading = check.readFiles(); reading; reading = check.readFiles()) await reading;
    if (state.lastBarrier !== lastBarrier) return;
    state.insertSurvivors(packEntries(check.winners()?.tablets ?? tablets), tombstone.origin);
    this.#save(key, reached && { tombstone, done: reached });
  }

  #save(key: string, pending: Pending | undefined): void {
    if (pending) {
      saveDocument(this.#storage, PENDING + key, pending);
      this.#pending.set(key, pending);
    } else {
      this.#storage.kv.delete(PENDING + key);
      this.#pending.delete(key);
    }
  }
}
