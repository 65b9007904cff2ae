import { DEFAULT_ROOT_PASSWORD } from "../../cli/serve/variables.ts";
import { countPoints } from "../../core/tablet.ts";
import { BINARY_TYPE, decodePoll } from "../../formats/message.ts";
import { decodeTablet, readFrames } from "../../formats/tablet/binary.ts";
import { Contender, checked, type FileWork, sumOf, withWorker } from "./contender.ts";
import { HttpClient } from "./http.ts";
import { DATABASE } from "./sensors.ts";

/** What one poll gave, decoded as a consumer would. */
export interface Delivery {
  readonly points: number;
  commit(): Promise<unknown>;
}

/** Decodes a poll's reply or a stream's frame. */
export function readMessages(bytes: Uint8Array): { points: number; ids: string[] } {
  const { messages } = decodePoll(bytes);
  const frames = messages.flatMap((message) => message.frames.flatMap((it) => readFrames(it)));
  return {
    points: sumOf(frames.map((frame) => countPoints(decodeTablet(frame)))),
    ids: messages.map(({ id }) => id),
  };
}

export class Headrace extends Contender {
  constructor(url: string) {
    super(new HttpClient(url, { Authorization: `Basic ${btoa(`root:${DEFAULT_ROOT_PASSWORD}`)}` }));
  }

  async sql(sql: string, dialect = "tree"): Promise<unknown[][]> {
    const body = { dialect, sql };
    return (await this.http.json<{ rows: unknown[][] }>("POST", "/v1/sql", body)).rows;
  }

  async pointsStored(): Promise<number> {
    const devices = await this.sql(`SELECT count(*) FROM ${DATABASE}.** ALIGN BY DEVICE`);
    return sumOf(devices.flatMap(([, ...counts]) => counts));
  }

  /** From the names of one region's files: a flush raises the version, and a merge the next number. */
  override async fileWork(): Promise<FileWork> {
    const { files } = await this.http.json<{ files: { name: string }[] }>("GET", "/v1/files");
    const numbers = files.map(({ name }) => name.split("-").map(Number));
    return {
      flushes: Math.max(0, ...numbers.map(([, version]) => version)),
      compactions: sumOf(numbers.map(([, , merges]) => merges)),
    };
  }

  /** Subscribes a group to all that the benchmark writes, and gives the subscription's path. */
  async subscribe(group: string, mode: "incremental" | "live"): Promise<string> {
    const topic = `all_${mode}`;
    await this.sql(
      `CREATE TOPIC IF NOT EXISTS ${topic} WITH ('path'='${DATABASE}.**', 'mode'='${mode}')`,
    );
    const path = `/v1/groups/${group}/subscriptions/${topic}`;
    await this.http.json("PUT", path, {});
    return path;
  }

  async poll(subscription: string, waitMs: number): Promise<Delivery> {
    const body = JSON.stringify({ consumer: "bench", waitMs });
    const reply = await this.http.send("POST", `${subscription}/poll`, body, {
      Accept: BINARY_TYPE,
    });
    const { points, ids } = readMessages(reply);
    return {
      points,
      commit: async () =>
        ids.length > 0 && this.http.json("POST", `${subscription}/commit`, { ids }),
    };
  }
}

export function withHeadrace<T>(
  work: (headrace: Headrace) => Promise<T>,
  environment: NodeJS.ProcessEnv = {},
): Promise<T> {
  return withWorker({ environment }, (url) => checked(new Headrace(url), work));
}
