/** A topic's consumer and a pipe's receiver behind one face, so that each rule is tested on both. */
import { expect, onTestFinished } from "vitest";
import { eventually, startRecorder } from "../../support/service.ts";

export const KINDS = ["topic", "pipe"];

export const literal = (text) => `'${text.replaceAll("'", "''")}'`;

/** `shared` keys go under `table.discoverer.`, and `own` ones under `table.discoverer.jdbc.`. */
export function jdbc(own, shared = {}) {
  const entries = [
    ...Object.entries({ type: "jdbc", ...shared }),
    ...Object.entries(own).map(([key, value]) => [`jdbc.${key}`, value]),
  ].filter(([, value]) => value !== undefined);
  return Object.fromEntries(entries.map(([key, value]) => [`table.discoverer.${key}`, value]));
}

export const BUILT_IN = { url: "jdbc:d1:METADATA", "table-name": "cdc_subscriptions" };

export const builtIn = (id, shared = {}) => jdbc({ ...BUILT_IN, "subscribe-id": id }, shared);

export function createTopicSql(name, attributes) {
  const pairs = Object.entries(attributes).map((pair) => pair.map(literal).join("="));
  return `CREATE TOPIC ${name} WITH (${pairs.join(", ")})`;
}

/** Gives the reply, whatever its status. A pipe sends to `url`, or to nowhere. */
export function create(service, kind, name, attributes, { dialect = "table", url } = {}) {
  return kind === "topic"
    ? service.request("POST", "/v1/sql", { dialect, sql: createTopicSql(name, attributes) })
    : service.request("POST", "/v1/pipes", {
        name,
        source: { "__system.sql-dialect": dialect, ...attributes },
        sink: url ? { sink: "http-sink", url } : { sink: "do-nothing-sink" },
      });
}

export async function discoveryOf(service, name) {
  const { discoveries } = await service.ok("GET", "/v1/discovery");
  return discoveries.find(({ owner }) => owner.name === name);
}

/** Writes one point to `database.table`, or to the series `root.….measurement`. */
export function put(service, name, time, value) {
  const dot = name.lastIndexOf(".");
  const [parent, leaf] = [name.slice(0, dot), name.slice(dot + 1)];
  const column = { type: "INT32", values: [value] };
  return service.write(
    name.startsWith("root.")
      ? { model: "tree", device: parent, timestamps: [time], columns: [{ ...column, name: leaf }] }
      : {
          model: "table",
          database: parent,
          table: leaf,
          timestamps: [time],
          columns: [
            { name: "id", type: "STRING", category: "TAG", values: ["x"] },
            { ...column, name: "v", category: "FIELD" },
          ],
        },
  );
}

function pointsOf(tablets) {
  return tablets.flatMap(({ device, database, table, timestamps, columns }) =>
    columns
      .filter(({ category }) => category !== "TAG")
      .flatMap((column) =>
        column.values.map((value, row) => ({
          name: device ? `${device}.${column.name}` : `${database}.${table}`,
          time: timestamps[row],
          value,
        })),
      )
      .filter(({ value }) => value !== null),
  );
}

class Follower {
  points = [];
  /** Whatever holds a point of this name is not acknowledged. */
  refuses = null;
  refusals = 0;

  /** With a `version`, that and not the order of arrival says which values are later. */
  take(tablets, version = "") {
    const points = pointsOf(tablets).map((point) => ({ ...point, version }));
    const isRefused = points.some(({ name }) => name === this.refuses);
    if (isRefused) this.refusals++;
    else this.points.push(...points);
    this.points.sort((x, y) => Number(x.version > y.version) - Number(x.version < y.version));
    return !isRefused;
  }

  /** Each name's `time=value`, in order and with every repeat. */
  get received() {
    const byName = {};
    for (const { name, time, value } of this.points) {
      byName[name] = [...(byName[name] ?? []), `${time}=${value}`];
    }
    return byName;
  }

  /** What a receiver that applied it all would hold. */
  get state() {
    const byName = {};
    for (const { name, time, value } of this.points) {
      byName[name] = { ...byName[name], [time]: value };
    }
    return byName;
  }

  until(assertion) {
    return eventually(async () => {
      await this.pull();
      return assertion();
    });
  }

  /** Takes all that is owed, so that what is missing afterwards will never come. */
  async drain() {
    await this.until(async () => expect(await this.backlog()).toBe(0));
    return this.received;
  }
}

class Consumer extends Follower {
  async start(service, name, attributes, { dialect = "table", ordered = true }) {
    const path = `/v1/groups/g/subscriptions/${name}`;
    expect(await create(service, "topic", name, attributes, { dialect })).toMatchObject({
      status: 200,
    });
    await service.ok("PUT", path, { ordered, maxAttempts: 10_000 });
    this.backlog = async () => (await service.ok("GET", path)).lagEntries;
    this.pull = async () => {
      const { messages } = await service.ok("POST", `${path}/poll`, { consumer: "c" });
      for (const { id, tablets, version } of messages) {
        await (this.take(tablets ?? [], ordered ? "" : version)
          ? service.ok("POST", `${path}/commit`, { ids: [id] })
          : service.ok("POST", `${path}/nack`, { ids: [id], delayMs: 100 }));
      }
    };
    onTestFinished(async () => {
      await service.ok("DELETE", path);
      await service[dialect](`DROP TOPIC ${name}`);
    });
  }
}

class Receiver extends Follower {
  /** Each one's SQL, or else its type. */
  events = [];

  async start(service, name, attributes, { dialect = "table" }) {
    const path = `/v1/pipes/${name}`;
    const recorder = await startRecorder(({ body: { events } }) => {
      if (!this.take(events.flatMap(({ tablet }) => tablet ?? []))) return 503;
      this.events.push(...events.map(({ type, sql }) => sql ?? type));
      return 200;
    });
    onTestFinished(() => recorder.stop());
    const reply = await create(service, "pipe", name, attributes, { dialect, url: recorder.url });
    expect(reply.status, JSON.stringify(reply.body)).toBeLessThan(300);
    this.backlog = async () => (await service.ok("GET", path)).remainingEvents;
    this.pull = async () => {};
    onTestFinished(async () => void (await service.ok("DELETE", path)));
  }
}

/** Makes a topic or a pipe, and drops it when the test ends. */
export async function follow(service, kind, name, attributes, options = {}) {
  const follower = kind === "topic" ? new Consumer() : new Receiver();
  await follower.start(service, name, attributes, options);
  return follower;
}
