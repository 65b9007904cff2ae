/** The service's status replies, as far as the console reads them. */
import type { Attributes } from "../../core/attributes/keys.ts";
import type { DiscoveryStatus } from "../../core/discovery/names.ts";
import type { CopyProgress } from "../../core/growth.ts";
import type { Load as RegionLoad } from "../../core/load.ts";
import type { Rejection } from "../../core/rejections.ts";
import type { Model } from "../../core/tablet.ts";
import { compareNames } from "../format.ts";
import { get, path } from "./client.ts";

export interface Region {
  readonly region: string;
  readonly database: string;
  readonly model: Model;
  readonly lastIndex: number;
  readonly safeDeleteIndex: number;
  readonly hotBytes: number;
  readonly fileBytes: number;
  readonly dropped: boolean;
  readonly load: RegionLoad;
  readonly nearLimit: boolean;
  readonly growStatement: string | null;
  readonly growth: CopyProgress | null;
  readonly lastError: string | null;
  readonly heldBy: readonly (
    | {
        readonly kind: "pipe";
        readonly name: string;
        readonly dialect: Model;
        readonly index: number;
      }
    | {
        readonly kind: "subscription";
        readonly group: string;
        readonly topic: string;
        readonly index: number;
      }
  )[];
}

/** A name alone names no pipe: each dialect may have one by it. */
export interface PipeName {
  readonly name: string;
  readonly dialect: Model;
}

export interface Pipe extends PipeName {
  readonly creationTime: number;
  readonly state: "RUNNING" | "STOPPED";
  readonly user: string;
  /** It feeds a replica, and only its database controls it. */
  readonly consensus: boolean;
  readonly source: Attributes;
  readonly processor: Attributes;
  readonly sink: Attributes;
  readonly databases: readonly string[];
  readonly remainingEvents: number;
  readonly estimatedRemainingSeconds: number | null;
  readonly parked: number;
  readonly lastError: string | null;
  readonly failure: string | null;
  readonly gap: string | null;
  readonly supersededCells: number;
  readonly typeDifference: string | null;
  readonly discovery: DiscoveryStatus | null;
  readonly regions: readonly {
    readonly region: string;
    readonly remainingEvents: number;
    readonly parked: number;
    readonly supersededCells?: number;
    readonly lastError: string | null;
  }[];
}

export interface SubscriptionName {
  readonly group: string;
  readonly topic: string;
}

export interface Subscription extends SubscriptionName {
  readonly dialect: Model;
  readonly user: string;
  readonly ordered: boolean;
  readonly databases: readonly string[];
  readonly lagEntries: number;
  readonly parked: number;
  readonly lastError: string | null;
  readonly discovery: DiscoveryStatus | null;
  readonly regions: readonly {
    readonly region: string;
    readonly committedIndex: number;
    readonly lastIndex: number;
    readonly lagEntries: number;
    readonly inFlight: number;
    readonly consumers: readonly string[];
    readonly lastError: string | null;
  }[];
}

export interface Topic {
  readonly name: string;
  readonly dialect: Model;
  readonly attributes: Attributes;
}

export interface Follower extends DiscoveryStatus {
  readonly owner: {
    readonly kind: "topic" | "pipe";
    readonly name: string;
    readonly dialect: Model;
  };
}

export interface Discoveries {
  readonly subscribeIds: readonly { readonly subscribeId: string; readonly tables: string[] }[];
  readonly metadataError: string | null;
  readonly discoveries: readonly Follower[];
}

/** The list that `GET /v1/{name}` answers with, under that same name. */
export async function list<T>(name: string, signal: AbortSignal, query = ""): Promise<T[]> {
  return (await get<Record<string, T[]>>(`/v1/${name}${query}`, signal))[name];
}

export function listRegions(signal: AbortSignal): Promise<Region[]> {
  return list("regions", signal);
}

export async function listPipes(signal: AbortSignal): Promise<Pipe[]> {
  const pipes = await list<Pipe>("pipes", signal, "?consensus=true");
  return pipes.sort((a, b) => compareNames(a.name, b.name));
}

export async function listSubscriptions(signal: AbortSignal): Promise<Subscription[]> {
  const groups = await list<{ subscriptions: Subscription[] }>("groups", signal);
  return groups.flatMap(({ subscriptions }) => subscriptions);
}

export function listRejections(signal: AbortSignal): Promise<Rejection[]> {
  return list("rejections", signal);
}

export function readDiscoveries(signal: AbortSignal): Promise<Discoveries> {
  return get("/v1/discovery", signal);
}

export function pipeRoute({ name, dialect }: PipeName, action = ""): string {
  return `${path`/v1/pipes/${name}`}${action}?isTableModel=${dialect === "table"}`;
}

export function subscriptionRoute({ group, topic }: SubscriptionName, action = ""): string {
  return path`/v1/groups/${group}/subscriptions/${topic}` + action;
}

export function consumersOf({ regions }: Subscription): string[] {
  return [...new Set(regions.flatMap(({ consumers }) => consumers))].sort();
}

export function sinkOf({ sink }: Pipe): string {
  return sink.sink ?? sink.connector ?? "iotdb-thrift-sink";
}
