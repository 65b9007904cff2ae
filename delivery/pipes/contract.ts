import type { SourceConfig } from "../../core/attributes/pipe-source.ts";
import type { AuthChange } from "../../core/auth/change.ts";
import type { Principal, UserId } from "../../core/auth/grants.ts";
import type { Change } from "../../core/catalog/schema.ts";
import type { Editioned, IndexRange, PipeReader } from "../../core/reader.ts";
import type { NamedRegion, RegionRef } from "../../core/region.ts";
import type { Acknowledgement, Refill } from "../../core/replication/marks.ts";
import type { Model } from "../../core/tablet.ts";
import type { Env } from "../../platform/env.ts";
import { hasProcessor } from "../../plugins/processors/index.ts";
import { takesStamps } from "../../plugins/sinks/configure.ts";
import type { Batch, SinkContext } from "../../plugins/sinks/sink.ts";
import type { DiscoverySpec } from "../../rpc/discovery.ts";
import type { TaskPlace } from "../../rpc/readers.ts";
import { type ReaderOwnerApi, type ReaderTaskApi, taskName } from "../../rpc/readers.ts";
import { remote } from "../../rpc/stub.ts";
import type { LetterName, PageRequest, ParkedPage, RedriveOutcome } from "../dead-letters.ts";
import type { PipeAttributes } from "./attributes.ts";
import type { CapturedEvent } from "./captured-event.ts";
import type { Subject } from "./hold.ts";

/** What CREATE and ALTER decide about a pipe. */
export interface PipeSettings {
  /** With secrets sealed. */
  readonly attributes: PipeAttributes;
  readonly config: SourceConfig;
  /** Whose privileges bound what it sends. */
  readonly user: UserId;
  /** The moment that `now` in its attributes stands for. */
  readonly resolvedAt: number;
}

/** A pipe as it is created. Its `edition` rises with each ALTER. */
export interface NewPipe extends PipeSettings, Editioned {
  /** New for each CREATE, even of the same name. Also the id of its reader and its discovery. */
  readonly id: string;
  readonly name: string;
  readonly dialect: Model;
  readonly creator: UserId;
  readonly ifNotExists: boolean;
  /** Set on a consensus pipe: the system pipe that feeds a replica. */
  readonly replica?: PipeReader["replica"];
  /** RUNNING unless given. */
  readonly state?: "RUNNING" | "STOPPED";
  /** It was made STOPPED since only its other half was limited, and nobody has decided yet. */
  readonly isUnlimitedHalf?: boolean;
}

export interface Pipe extends NewPipe {
  readonly creationTime: number;
  readonly state: "RUNNING" | "STOPPED";
  /** Rises with every change, so that an ALTER or a task can tell what is out of date. */
  readonly revision: number;
  readonly regions: readonly NamedRegion[];
  /** The catalog version after which its metadata task starts; null while it needs none. */
  readonly metadataAfter: number | null;
}

/** What a PipeRegistry tells a PipeTask. */
export interface TaskSpec {
  readonly pipe: Omit<Pipe, "regions">;
  /** Null for the task that sends the catalog's changes. */
  readonly region: RegionRef | null;
  readonly predecessors?: TaskPlace["predecessors"];
  readonly sources?: TaskPlace["sources"];
  readonly principal: Principal;
  readonly names: readonly string[] | null;
  readonly deploymentId: string;
  /** As in the catalog's `IdentityState`. Release 0.1.0 stored none of them. */
  readonly doubts?: number;
  readonly attributeReturns?: number;
  readonly upgradedAt?: number;
}

export type RegionTaskSpec = TaskSpec & { readonly region: RegionRef };

/** How far the metadata task has sent the catalog's changes, for the pipe's region tasks. */
export interface Watermark {
  /** Rises with each one, since they may overtake each other. */
  readonly edition: number;
  /** Every change up to this catalog version is sent, or parked. */
  readonly through: number;
  /** The tables and paths of parked changes. Later events for them must wait. */
  readonly holds: readonly Subject[];
}

export interface TaskStatus {
  readonly remainingEvents: number;
  /** At the pace that it has lately kept; null while it is stopped or failing, or has sent nothing. */
  readonly estimatedRemainingSeconds: number | null;
  readonly parked: number;
  /** The first of `failure`, `gap` and the reason for parking. */
  readonly lastError: string | null;
  /** Why it cannot go on. */
  readonly failure?: string;
  /** What the receiver lacks that cannot be sent again. */
  readonly gap?: string;
  /** Cells that lost at the receiver to greater stamps. */
  readonly supersededCells?: number;
  /** Names a series or column whose values the receiver has converted to another type. */
  readonly typeDifference?: string;
  /** The log index that it has reported; absent for the metadata task. */
  readonly progressIndex?: number;
  /** Files and deletions of history that are not acknowledged yet. */
  readonly historyRemaining?: number;
  /** What the end of history reported; null until then. */
  readonly historyProgressIndex?: number | null;
}

/** The part of a task's status that its job knows. */
export type Progress = Omit<TaskStatus, "estimatedRemainingSeconds" | "parked" | "lastError">;

export interface ParkedEvent {
  readonly key: number;
  readonly parkedAt: number;
  readonly reason: string;
  readonly firstIndex: number | null;
  readonly lastIndex: number | null;
  /** Never with a password's verifier. Null for an insert. */
  readonly change: Change | AuthChange | null;
  /** An insert's frames, end to end. */
  readonly frames: Uint8Array;
}

/** Whether its events keep their stamps. A processor's output is new, and is stamped where it arrives. */
export function keepsStamps({
  attributes,
  replica,
}: Pick<NewPipe, "attributes" | "replica">): boolean {
  return !replica && takesStamps(attributes.sink) && !hasProcessor(attributes.processor);
}

export function readerOf(pipe: NewPipe): PipeReader {
  const { id, name, user, dialect, config, replica, edition } = pipe;
  const { selection, realtime, discovery } = config;
  return {
    kind: "pipe",
    id,
    name,
    user,
    dialect,
    selection,
    followsLog: realtime,
    discovery: discovery && id,
    replica,
    sendsDrops:
      keepsStamps(pipe) &&
      config.inclusion.some((leaf) => leaf.endsWith(".drop") && leaf.startsWith("schema.")),
    edition,
  };
}

/** Null for a pipe that has no discoverer. */
export function discoverySpecOf(
  id: string,
  {
    attributes,
    config: { dialect, discovery },
    edition,
  }: Pick<NewPipe, "attributes" | "config" | "edition">,
): DiscoverySpec | null {
  return discovery && { id, dialect, attributes: attributes.source, config: discovery, edition };
}

/** What a region's task tells the metadata task, in catalog versions. */
export interface BarrierPosition {
  /** It has sent all that comes before the barriers up to this one. */
  readonly reached: number;
  /** It waits for the changes up to this one. Higher than `reached` while a backfill is stalled. */
  readonly wanted: number;
}

export interface MetadataProgress {
  readonly pipeId: string;
  /** It has taken every change up to this catalog version. */
  readonly version: number;
}

/** One dialect's pipes: their attributes, state and creation times. */
export interface PipeRegistryApi extends ReaderOwnerApi {
  /**
   * Makes all of `pipes` or none. When they are of both dialects, this must be the tree registry:
   * it reserves its names, has the other reserve its own, decides, and then both follow.
   */
  create(pipes: readonly NewPipe[]): Promise<void>;
  reserve(creation: string, pipes: readonly NewPipe[], after: number): Promise<number>;
  /** Turns a creation's reservations into pipes, or drops them. The alarm starts their tasks. */
  conclude(creation: string, commits: boolean): Promise<void>;
  /** Brings every creation in both dialects that this registry leads to its end. */
  finishCreations(): Promise<void>;
  /** `dialect` is this registry's own. */
  list(dialect: Model): Promise<Pipe[]>;
  find(dialect: Model, name: string): Promise<Pipe | null>;
  /** Completes whatever was begun on pipes of this name, the one that is being dropped included. */
  finish(name: string): Promise<void>;
  /** Gives false when the pipe is no longer as `before`, and the caller must read it again. */
  alter(before: Pipe, settings: PipeSettings): Promise<boolean>;
  setState(pipe: Pipe, state: Pipe["state"]): Promise<void>;
  /** From a task whose receiver wants nothing more. An ALTER since `edition` may have named another. */
  receiverGone(id: string, edition?: number): Promise<void>;
  drop(pipe: Pipe): Promise<void>;
  /** A snapshot's task has sent everything. `task` is its region's id, or null for the metadata task. */
  finished(id: string, task: string | null): Promise<void>;
  /** The catalog has a new change for the pipes that carry its changes. */
  catalogChanged(): Promise<void>;
  /** Of each pipe that has yet to carry any of the catalog's changes, or may have to. */
  metadataProgress(): Promise<MetadataProgress[]>;
}

/** What a job has of the object that runs it. */
export interface Host {
  readonly ctx: DurableObjectState;
  readonly env: Env;
  writeBack(
    batch: Batch,
    options: Parameters<SinkContext["writeBack"]>[1],
    owner: Principal,
  ): Promise<Acknowledgement>;
}

/** A method gives null, or nothing, when there is no such task. */
export interface PipeTaskApi extends ReaderTaskApi {
  /** Creates it, or brings it up to date. Once its pipe is dropped, this does nothing. */
  configure(spec: TaskSpec): Promise<void>;
  /** From a region's task to the metadata task. */
  arrive(region: RegionRef, position: BarrierPosition): Promise<Watermark | null>;
  /** The catalog version up to which the metadata task needs no change. */
  takenThrough(): Promise<number | null>;
  /** From the metadata task to a region's task. */
  acceptWatermark(watermark: Watermark): Promise<void>;
  /** Also restarts the work, in case its alarm was lost. */
  status(): Promise<TaskStatus | null>;
  /** Whether a snapshot's task has nothing left to send, and nothing parked. */
  isFinished(): Promise<boolean>;
  /** From a region's task that has found that the receiver was restored. */
  doubtReceiver(): Promise<void>;
  /** These two come from a region whose devices have moved here. They give false without a task. */
  adoptEvent(event: CapturedEvent, range: IndexRange): Promise<boolean>;
  refillMoved(refill: Refill): Promise<boolean>;
  /** Stops reporting that the receiver lacks data: the operator has repaired or accepted that. */
  clearGap(): Promise<void>;
  parked(request: PageRequest): Promise<ParkedPage<ParkedEvent> | null>;
  /** These two give the keys that were parked. With null, all are redriven. */
  redrive(keys: readonly number[] | null): Promise<number[]>;
  discard(keys: readonly number[]): Promise<number[]>;
  outcomes(names: readonly LetterName[]): Promise<RedriveOutcome[] | null>;
}

export function registryOf(env: Env, dialect: Model): PipeRegistryApi {
  return remote(env, "PIPE_REGISTRY", dialect);
}

/** Placed with its region, whose data it buffers and parks. */
export function pipeTaskOf(env: Env, pipeId: string, region: RegionRef): PipeTaskApi {
  return remote(env, "PIPE_TASK", taskName(pipeId, region), region);
}

export function metadataTaskOf(env: Env, pipeId: string): PipeTaskApi {
  return remote(env, "PIPE_TASK", `${pipeId}/metadata`);
}
