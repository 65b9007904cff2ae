/**
 * Keeps a write that is repeated across a switch from being stored twice. Its first attempt went to
 * the old regions, and only those remember it. So a new region asks them, and leaves out the rows of
 * the devices that each had when it stored the write. Their answers never change: they took no write
 * between the last step of the copy and the switch.
 *
 * A key is asked about only if it may be a repeat. Of a producer or a stream the new region asks once
 * how far it had got, and then only about what lies at or before that.
 */

import QuickLRU from "quick-lru";
import type { Database } from "../../../core/catalog/schema.ts";
import { writtenDevices } from "../../../core/device-rows.ts";
import type { FormerShare } from "../../../core/growth.ts";
import type { RegionRef } from "../../../core/region.ts";
import { regionOf, regionRefs } from "../../../core/region.ts";
import { filterRows } from "../../../core/tablet.ts";
import type { WriteOnce } from "../../../core/write/once.ts";
import { KEY_LIFETIME_MS } from "../../../core/write/once.ts";
import type { PackedTablets } from "../../../formats/log-entry.ts";
import { framesOfPacked, packEntries } from "../../../formats/log-entry.ts";
import { decodeTablet } from "../../../formats/tablet/decode.ts";
import { allSettled } from "../../../platform/async.ts";
import type { Env } from "../../../platform/env.ts";
import type { StoredShare, Writer, WriterBound } from "../../../rpc/growth.ts";
import type { AppendRequest } from "../../../rpc/region.ts";
import { regionAt } from "../../../rpc/region.ts";
import { layoutsOf } from "../../../storage/conflicts.ts";
import type { Switches } from "./switches.ts";

/** With the one that it is replacing, about 5 MB. */
const CACHED_WRITERS_MAX = 20_000;

interface Question {
  readonly writers: Map<string, Writer>;
  readonly answer: Promise<Map<string, WriterBound>>;
}

/** Each writer of a write, with the first of its places there. */
function placesOf(once: WriteOnce): (Writer & { readonly place: WriterBound })[] {
  if (once.kind === "stream") return [{ kind: "stream", name: once.stream, place: once.position }];
  if (once.kind === "key") return [];
  return once.runs.map(({ producer, first }) => ({
    kind: "producer",
    name: producer,
    place: first,
  }));
}

export class EarlierWrites {
  readonly #env: Env;
  readonly #switches: Switches;
  /** By name, which no producer shares with a stream: the greatest that any old region has told. */
  readonly #bounds = new QuickLRU<string, WriterBound>({ maxSize: CACHED_WRITERS_MAX });
  #asking: Promise<unknown> = Promise.resolve();
  #gathering: Question | null = null;

  constructor(env: Env, switches: Switches) {
    this.#env = env;
    this.#switches = switches;
  }

  /** False if no old region can have any of the request, which is so in a region that was not added. */
  mayHold({ once, isNew, stored }: AppendRequest): boolean {
    const { own } = this.#switches;
    if (!own) return false;
    if (stored?.length) return true;
    if (!once || isNew) return false;
    if (once.kind !== "stream" && Date.now() > own.writtenAt + KEY_LIFETIME_MS) return false;
    const isAfter = ({ name, place }: Writer & { place: WriterBound }): boolean =>
      place > (this.#bounds.get(name) ?? place);
    return once.kind === "key" || !placesOf(once).every(isAfter);
  }

  /** The shares of the write that old regions have stored. */
  async find(once: WriteOnce): Promise<StoredShare[]> {
    const places = placesOf(once);
    const known = new Map(places.map(({ name }) => [name, this.#bounds.get(name)]));
    const unknown = places.filter(({ name }) => known.get(name) === undefined);
    const told = unknown.length > 0 ? await this.#boundsOf(unknown) : null;
    const isAfter = ({ name, place }: (typeof places)[number]): boolean =>
      place > (known.get(name) ?? told?.get(name) ?? place);
    if (places.length > 0 && places.every(isAfter)) return [];
    const shares = await this.#askAll((region, count) =>
      regionAt(this.#env, region).storedBefore(region, count, once),
    );
    return shares.filter((it) => it !== null);
  }

  /** One question is out at a time, so a fleet's first writes cost the old regions few calls. */
  #boundsOf(writers: readonly Writer[]): Promise<Map<string, WriterBound>> {
    if (!this.#gathering) {
      const gathered = new Map<string, Writer>();
      const answer = this.#asking.then(() => {
        this.#gathering = null;
        return this.#askBounds([...gathered.values()]);
      });
      this.#gathering = { writers: gathered, answer };
      this.#asking = answer.catch(() => {});
    }
    for (const { kind, name } of writers) this.#gathering.writers.set(name, { kind, name });
    return this.#gathering.answer;
  }

  async #askBounds(writers: readonly Writer[]): Promise<Map<string, WriterBound>> {
    const answers = await this.#askAll((region, count) =>
      regionAt(this.#env, region).boundsBefore(region, count, writers),
    );
    const bounds = writers.map(({ kind, name }, at): [string, WriterBound] => {
      const least: WriterBound = kind === "stream" ? "" : -1;
      const all = answers.map((answer) => answer?.[at] ?? least);
      return [name, all.reduce((greatest, it) => (it > greatest ? it : greatest), least)];
    });
    for (const [name, bound] of bounds) this.#bounds.set(name, bound);
    return new Map(bounds);
  }

  #askAll<T>(ask: (region: RegionRef, regionCount: number) => Promise<T>): Promise<T[]> {
    const { database, own: { from = 0 } = {} } = this.#switches;
    return allSettled(regionRefs(database, 0, from).map((region) => ask(region, from)));
  }
}

/** The entries without the rows of the devices in any of `shares`. */
export function withoutShares(
  database: Database,
  entries: readonly PackedTablets[],
  shares: readonly FormerShare[],
): readonly PackedTablets[] {
  if (shares.length === 0) return entries;
  const tablets = entries.flatMap(framesOfPacked).map(decodeTablet);
  const layouts = layoutsOf(database, tablets);
  const isStored = tablets.map(({ timestamps }) => new Uint8Array(timestamps.length));
  for (const { id, parts } of writtenDevices(tablets, (it) => layouts.tagsOf(it.table)).values()) {
    if (!shares.some((it) => regionOf(id, database, it.regionCount) === it.number)) continue;
    for (const { at, picks } of parts) for (const row of picks) isStored[at][row] = 1;
  }
  const left = tablets.map((tablet, at) => filterRows(tablet, (row) => !isStored[at][row]));
  return packEntries(left.filter(({ timestamps }) => timestamps.length > 0));
}
