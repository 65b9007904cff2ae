/** A stand-in Worker by which the harness and `serve` are tested apart from the product. */
import { connect } from "cloudflare:sockets";
import { DurableObject } from "cloudflare:workers";
import type { Method } from "./scope.ts";

interface Env extends Record<string, unknown> {
  REGION: DurableObjectNamespace<Probe>;
  FILES: R2Bucket;
  METADATA: D1Database;
}

class Probe extends DurableObject<Env> {
  #ready = false;
  #remembered = 0;

  constructor(state: DurableObjectState, env: Env) {
    super(state, env);
    void state.blockConcurrencyWhile(async () => {
      await scheduler.wait(1);
      state.storage.sql.exec("CREATE TABLE IF NOT EXISTS notes (note)");
      this.#ready = true;
    });
  }

  add(note: string): { remembered: number; stored: number } {
    if (!this.#ready) throw new Error("Called before the constructor had finished.");
    this.ctx.storage.sql.exec("INSERT INTO notes VALUES (?)", note);
    const stored = this.ctx.storage.sql.exec("SELECT * FROM notes").toArray().length;
    return { remembered: ++this.#remembered, stored };
  }

  async addLater(note: string, ms: number): Promise<void> {
    await new Promise((resolve) => setTimeout(resolve, ms));
    this.add(note);
  }

  async arm(ms: number): Promise<number> {
    await this.ctx.storage.setAlarm(Date.now() + ms);
    return this.untilAlarm();
  }

  async untilAlarm(): Promise<number> {
    return ((await this.ctx.storage.getAlarm()) ?? Number.NaN) - Date.now();
  }

  /** Calls the other of two objects, which calls back, and so on. */
  async bounce(own: string, other: string, times: number): Promise<number> {
    return times === 0
      ? 0
      : 1 + (await this.env.REGION.getByName(other).bounce(other, own, times - 1));
  }

  /** Makes one call at a time, each of which calls back. Nothing nests, yet each goes deeper. */
  async rally(own: string, other: string, times: number): Promise<void> {
    for (let at = 0; at < times; at++) await this.env.REGION.getByName(other).bounce(other, own, 1);
  }

  bytes(_: Uint8Array, length: number): Uint8Array {
    return new Uint8Array(length);
  }

  sql(query: string, ...parameters: unknown[]): number {
    return this.ctx.storage.sql.exec(query, ...parameters).toArray().length;
  }

  override alarm(): void {
    this.add("alarm");
  }

  override fetch(): Response {
    const [client, server] = Object.values(new WebSocketPair());
    this.ctx.acceptWebSocket(server);
    return new Response(null, { status: 101, webSocket: client });
  }

  override webSocketMessage(socket: WebSocket, message: string | ArrayBuffer): void {
    socket.send(JSON.stringify(this.add(String(message))));
  }
}

export class Catalog extends Probe {}
export class Accounts extends Probe {}
export class Region extends Probe {}
export class KeyShard extends Probe {}
export class PipeRegistry extends Probe {}
export class PipeTask extends Probe {}
export class ConsumerGroup extends Probe {}
export class CommitState extends Probe {}
export class Discovery extends Probe {}
export class Rejections extends Probe {}
export class MqttHub extends Probe {}
export class WriteHub extends Probe {}
export class GatewayHub extends Probe {}

let visits = 0;

function probes(env: Env): Record<string, Method> {
  const region = (name: string): DurableObjectStub<Probe> =>
    env.REGION.get(env.REGION.idFromName(name));
  const clocks = (): number[] => [Date.now(), Date.parse(new Date().toJSON()), performance.now()];
  return {
    call: (name: string, method: string, ...args: unknown[]) =>
      Reflect.get(region(name), method)(...args),
    async twiceOnOneStub(name: string) {
      const stub = region(name);
      await stub.add("first").catch(() => {});
      return stub.add("second");
    },
    rpcBytes: async (sent: number, returned: number) =>
      (await region("bytes").bytes(new Uint8Array(sent), returned)).length,
    async clocks() {
      const before = clocks();
      await derive(100_000);
      const afterWork = clocks();
      await scheduler.wait(5);
      return { before, afterWork, afterWait: clocks() };
    },
    derive,
    async subrequests(count: number) {
      for (let sent = 0; sent < count; sent++) await fetch("data:,");
    },
    async queries(count: number) {
      await Promise.all(
        Array.from({ length: count }, () => env.METADATA.prepare("SELECT 1").run()),
      );
    },
    rowBytes: (bytes: number) => region("sql").sql("SELECT length(?)", "x".repeat(bytes)),
    statementBytes: (bytes: number) =>
      region("sql").sql("SELECT 1 /**/ + 1".replace("**", "*".repeat(bytes - 15))),
    likeBytes: (bytes: number) => region("sql").sql("SELECT 'a' LIKE ?", "x".repeat(bytes)),
    parameters: (count: number) => region("sql").sql(selectAmong(count), ...Array(count).fill(1)),
    d1Parameters: (count: number) =>
      env.METADATA.prepare(selectAmong(count))
        .bind(...Array(count).fill(1))
        .raw(),
    keyBytes: async (bytes: number) => (await env.FILES.put("k".repeat(bytes), "x"))?.size,
    deleteKeys: (count: number) =>
      env.FILES.delete(Array.from({ length: count }, (_, at) => `gone/${at}`)),
    async fetchAll(url: string, count: number) {
      await Promise.all(Array.from({ length: count }, () => fetch(url)));
    },
    put: async (key: string, text: string) => (await env.FILES.put(key, text))?.size,
    get: async (key: string) => (await env.FILES.get(key))?.text(),
    async upload(key: string, text: string) {
      const upload = await env.FILES.createMultipartUpload(key);
      return (await upload.complete([await upload.uploadPart(1, text)])).size;
    },
    async list(prefix: string) {
      const { objects, truncated } = await env.FILES.list({ prefix });
      return { keys: objects.length, truncated };
    },
    post: async (url: string, body: string) =>
      (await fetch(url, { method: "POST", body, headers: { "Content-Type": "application/json" } }))
        .status,
    async connect(address: string) {
      const socket = connect(address);
      await socket.writable
        .getWriter()
        .write(new TextEncoder().encode("GET /tcp HTTP/1.0\r\n\r\n"));
      return new Response(socket.readable).text();
    },
    visit: () => ++visits,
    variable: (name: string) => env[name],
    log: (text: string) => console.log(text),
  };
}

function selectAmong(parameters: number): string {
  return `SELECT 1 IN (${Array(parameters).fill("?")})`;
}

async function derive(iterations: number): Promise<number> {
  const salt = new Uint8Array(16);
  const key = await crypto.subtle.importKey("raw", salt, "PBKDF2", false, ["deriveBits"]);
  const algorithm = { name: "PBKDF2", hash: "SHA-256", salt, iterations };
  return (await crypto.subtle.deriveBits(algorithm, key, 256)).byteLength;
}

export default {
  /** `POST /<probe>` takes the arguments as a JSON array. */
  async fetch(request: Request, env: Env): Promise<Response> {
    const name = new URL(request.url).pathname.slice(1);
    if (name === "socket") return env.REGION.getByName("socket").fetch(request);
    const probe = probes(env)[name];
    if (probe === undefined) return new Response("No such probe.", { status: 404 });
    try {
      return Response.json((await probe(...(await request.json<unknown[]>()))) ?? null);
    } catch (error) {
      return Response.json({ ...Object(error), message: String(error) }, { status: 500 });
    }
  },
};
