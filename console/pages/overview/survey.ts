/** One look at the whole deployment. A part that cannot be read does not hide the others. */
import { messageOf } from "../../../core/errors.ts";
import type { Rejection } from "../../../core/rejections.ts";
import { hasStatus, unreachableSince } from "../../api/client.ts";
import { listDatabases } from "../../api/databases.ts";
import {
  type Follower,
  listPipes,
  listRegions,
  listRejections,
  listSubscriptions,
  type Pipe,
  readDiscoveries,
  type Subscription,
} from "../../api/deployment.ts";
import { byDatabase, type RegionsOf } from "../../health.ts";
import { noteRegions, type Rates } from "./rates.ts";

export interface Unread {
  readonly page: string;
  readonly path: string;
  readonly cause: string;
}

export interface Survey {
  readonly databases: readonly RegionsOf[];
  readonly pipes: readonly Pipe[];
  readonly subscriptions: readonly Subscription[];
  readonly followers: readonly Follower[];
  readonly rejections: readonly Rejection[];
  readonly rates: readonly Rates[];
  /** The parts whose lists above are empty only because they could not be read. */
  readonly unread: readonly Unread[];
}

export async function survey(hasSystem: boolean, signal: AbortSignal): Promise<Survey> {
  const unread: Unread[] = [];
  const part = <T>(page: string, path: string, reading: Promise<T[]>): Promise<T[]> =>
    reading.catch((error) => {
      if (signal.aborted || hasStatus(error, 401) || unreachableSince.get() !== null) throw error;
      unread.push({ page, path, cause: messageOf(error) });
      return [];
    });
  let rates: readonly Rates[] = [];
  const readDatabases = async (): Promise<RegionsOf[]> => {
    const [names, regions] = await Promise.all([listDatabases(signal), listRegions(signal)]);
    rates = noteRegions(regions);
    return byDatabase(regions, names);
  };
  const [databases, pipes, subscriptions, followers, rejections] = await Promise.all([
    part("Regions", "/regions", readDatabases()),
    hasSystem ? part("Pipes", "/pipes", listPipes(signal)) : [],
    part("Consumer groups", "/subscriptions", listSubscriptions(signal)),
    hasSystem
      ? part(
          "Discovery",
          "/discovery",
          readDiscoveries(signal).then((it) => [...it.discoveries]),
        )
      : [],
    part("Refused writes", "/rejections", listRejections(signal)),
  ]);
  return { databases, pipes, subscriptions, followers, rejections, rates, unread };
}
