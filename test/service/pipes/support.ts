import { expect } from "vitest";
import type { Client, Json } from "../../support/client.ts";
import { eventually, type Recorder } from "../../support/service.ts";

export const NOWHERE = { sink: "do-nothing-sink" };
export const TABLE = { "__system.sql-dialect": "table" };

export const pairs = (attributes: Record<string, string>) =>
  `(${Object.entries(attributes).map(([key, value]) => `'${key}'='${value}'`)})`;

/** Each pipe gets a path of its own on the recorder. */
export const sinkTo = (recorder: Recorder, name: string) => ({
  sink: "http-sink",
  url: `${recorder.url}/${name}`,
});

export const eventsOf = (recorder: Recorder, name: string): Json[] =>
  recorder
    .accepted()
    .filter(({ path }) => path === `/${name}`)
    .flatMap(({ body }) => body.events);

/** Each inserted cell as `time=value`, and each other event as its SQL, in the order received. */
export const storyOf = (events: Json[]): string[] =>
  events.flatMap((event) => {
    if (event.type !== "insert") return event.sql;
    const { timestamps, columns } = event.tablet;
    return columns
      .filter(({ category = "FIELD" }) => category === "FIELD")
      .flatMap(({ values }) =>
        values.flatMap((value, row) => (value === null ? [] : `${timestamps[row]}=${value}`)),
      );
  });

export const point = (device: string, time: number, value: number) => ({
  model: "tree",
  device,
  timestamps: [time],
  columns: [{ name: "s", type: "INT32", values: [value] }],
});

export const row = (database: string, table: string, id: string, time: number, value: number) => ({
  model: "table",
  database,
  table,
  timestamps: [time],
  columns: [
    { name: "id", type: "STRING", category: "TAG", values: [id] },
    { name: "s", type: "INT32", category: "FIELD", values: [value] },
  ],
});

export const drained = (service: Client, path: string) =>
  eventually(async () => {
    const pipe = await service.ok("GET", `/v1/pipes/${path}`);
    expect(pipe).toMatchObject({ remainingEvents: 0, lastError: null });
    return pipe;
  });

/** Every pipe as `name:dialect`. */
export const pipeNames = async (service: Client, query = "") =>
  (await service.ok("GET", `/v1/pipes${query}`)).pipes.map(
    ({ name, dialect }) => `${name}:${dialect}`,
  );

export async function dropAllPipes(service: Client) {
  for (const { name, dialect } of (await service.ok("GET", "/v1/pipes")).pipes) {
    await service.request(
      "DELETE",
      `/v1/pipes/${encodeURIComponent(name)}?isTableModel=${dialect === "table"}`,
    );
  }
}
