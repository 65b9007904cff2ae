/**
 * A reader is a pipe or a subscription. Its owner (a PipeRegistry or a ConsumerGroup) holds its
 * definition, and it has one task (a PipeTask or a CommitState) in each region that it reads.
 *
 * An owner sets a reader up, and brings it up to date, in three steps that may all be repeated:
 * 1. It registers the reader with the catalog. From then on a region that comes to life holds its
 *    log for the reader from the first entry.
 * 2. It stores the list of the reader's regions, so that dropping the reader finds every task.
 * 3. It configures a task for each region. The task attaches to the region, which fixes its start.
 *
 * Dropping goes the other way: the catalog and the regions let the reader go and note that, so
 * that no late call sets up a task again, and then the tasks are closed. The owner's outbox holds
 * the work until its last step, and repeats it from the first after a crash.
 */

import type { Principal } from "../core/auth/grants.ts";
import type { DeliveryState, Offer, Reader, WrittenRange } from "../core/reader.ts";
import type { RegionRef } from "../core/region.ts";
import type { Env } from "../platform/env.ts";
import { ownerPrincipal } from "./accounts.ts";
import {
  growthCatalog,
  type Registration,
  type RegistrationOptions,
  readerCatalog,
} from "./catalog.ts";
import { remote } from "./stub.ts";

/** Where a task stands among those of its reader. */
export interface TaskPlace {
  readonly region: RegionRef;
  /** The regions of dropped databases that held the same cells. Absent where order is no concern. */
  readonly predecessors?: readonly RegionRef[];
  /** The regions that its devices have moved here from. Absent where there is nothing to wait for. */
  readonly sources?: readonly RegionRef[];
}

/** Some of what a processor remembers of the devices that have moved to a region. */
export interface MovedStates {
  /** Names the processor with its attributes. */
  readonly heading: string;
  readonly states: readonly (readonly [key: string, text: string])[];
  /** Null after the last. */
  readonly after: string | null;
}

/** What a CommitState and a PipeTask both are to a region, to a receipt and to each other. */
export interface ReaderTaskApi {
  /** Answers at once, with whether it wants further offers. */
  offer(offer: Offer): Promise<boolean>;
  stateOf(range: WrittenRange): Promise<DeliveryState>;
  /** Whether a dropped database's task has delivered or parked everything. If not, it will wake `successor`. */
  isDrainedFor(successor: RegionRef): Promise<boolean>;
  /** Null until it has delivered or parked all from before `successor` took over. It will then wake that. */
  handOver(successor: RegionRef, after: string | null): Promise<MovedStates | null>;
  /** What it was last configured with. */
  spec(): Promise<object | null>;
  /** In a region that a growth has added: begins as the task in the first of `sources` stands now. */
  inherit(reader: Pick<Reader, "id" | "kind">, place: Required<TaskPlace>): Promise<void>;
  /**
   * There may be work. Its alarm is set before this answers, so a crash cannot lose the wake-up.
   */
  wake(): Promise<void>;
  /** Frees all its state, unless `keepParked` and it holds data. Gives whether it did. */
  close(keepParked: boolean): Promise<boolean>;
}

/** What a ConsumerGroup and a PipeRegistry both are to the catalog. */
export interface ReaderOwnerApi {
  /**
   * Something in the reader's view has changed: fetch it, and bring its tasks in line. With
   * `database`, only its regions there have, and its other tasks are left alone.
   */
  refresh(readerId: string, database?: string): Promise<void>;
}

export interface ReaderView extends Registration {
  readonly principal: Principal;
}

/** The privileges are read second, so a change of them is either seen here or followed by a refresh. */
export async function registerReader(
  env: Env,
  reader: Reader,
  options: RegistrationOptions,
): Promise<ReaderView> {
  const registration = await readerCatalog(env).putReader(reader, options);
  const principal = await ownerPrincipal(env, reader.user);
  return { ...registration, principal };
}

/** A reader's id is a UUID and a region's holds no slash, so no two pairs share a name. */
export function taskName(readerId: string, region: RegionRef): string {
  return `${readerId}/${region.id}`;
}

/** For an owner whose every task is now as `view` asked. */
export async function settleReader(env: Env, id: string, { growth }: ReaderView): Promise<void> {
  if (growth) await growthCatalog(env).settleReader(id, growth.token);
}

export function taskOf(
  env: Env,
  reader: Pick<Reader, "id" | "kind">,
  region: RegionRef,
): ReaderTaskApi {
  const binding = reader.kind === "pipe" ? "PIPE_TASK" : "COMMIT_STATE";
  return remote(env, binding, taskName(reader.id, region), region);
}

export function ownerOf(env: Env, reader: Reader): ReaderOwnerApi {
  return reader.kind === "pipe"
    ? remote(env, "PIPE_REGISTRY", reader.dialect)
    : remote(env, "CONSUMER_GROUP", reader.group);
}
