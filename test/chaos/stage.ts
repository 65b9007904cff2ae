/** Two deployments in real workerd and a webhook on loopback, as the workload sees them. */
import { once } from "node:events";
import { WebSocket } from "ws";
import { authorization } from "../support/client.ts";
import type { Recorder, Service } from "../support/service.ts";
import type { Random } from "../workload/random.ts";
import type { Run } from "../workload/run.ts";
import type { Connection, Hearing, Stage } from "../workload/stage.ts";
import { type Extent, storm } from "./faults.ts";
import { drain, fallSilent } from "./settle.ts";

const NORMAL_CLOSURE = 1000;

export class RealStage implements Stage {
  readonly source: Service;
  readonly mirror: Service;
  readonly webhook: Recorder;
  readonly patienceMs = 1000;
  readonly hopelessMs = 120_000;
  readonly #random: Random;
  readonly #extent: Extent;

  constructor(source: Service, mirror: Service, webhook: Recorder, random: Random, extent: Extent) {
    this.source = source;
    this.mirror = mirror;
    this.webhook = webhook;
    this.#random = random;
    this.#extent = extent;
  }

  async connect(path: string, hearing: Hearing): Promise<Connection | null> {
    const headers = { Authorization: authorization({ user: "root", password: "root" }) };
    const socket = new WebSocket(this.source.url + path, {
      headers,
      handshakeTimeout: this.hopelessMs,
    });
    socket.on("message", (data) => hearing.message(String(data)));
    socket.on("close", hearing.close).on("error", hearing.close);
    const connection: Connection = {
      send: (text) => socket.send(text),
      close: (isClean) => (isClean ? socket.close(NORMAL_CLOSURE) : socket.terminate()),
    };
    return once(socket, "open").then(
      () => connection,
      () => null,
    );
  }

  storm(run: Run): Promise<void> {
    return storm(run, [this.source, this.mirror], this.#random, this.#extent);
  }

  drain(backlog: () => Promise<string[]>): Promise<string[]> {
    return drain(this.source, backlog);
  }

  async fallSilent(): Promise<string[]> {
    return (await Promise.all([this.source, this.mirror].map(fallSilent))).flat();
  }
}
