/** NATS JetStream on files. It parses nothing, and answers before it syncs. */
import { AckPolicy, connect, type JetStreamClient, StorageType } from "nats";
import { freePort } from "../../cli/serve/ports.ts";
import { eventually } from "../../test/support/eventually.ts";
import type { Group } from "./consume.ts";
import { Contender, checked, withDataDir } from "./contender.ts";
import { debianProgram, HOST, withDaemon } from "./daemon.ts";
import { HttpClient } from "./http.ts";
import type { Batch } from "./sensors.ts";

const STREAM = "tablets";
const CONSUMER = "bench";
/** Each pulls one message at a time, so it takes several to keep the server busy. */
const CONSUMERS = 16;
/** The least that the client allows. */
const PULL_WAIT_MS = 1000;

class JetStream extends Contender {
  readonly #client: JetStreamClient;
  /** A message is opaque, so it stands for the points of the batches that are sent. */
  messagePoints = 0;

  constructor(monitor: HttpClient, client: JetStreamClient) {
    super(monitor);
    this.#client = client;
  }

  override async write({ body, points }: Batch): Promise<void> {
    this.messagePoints = points;
    await this.#client.publish(STREAM, body);
    this.pointsWritten += points;
  }

  async pointsStored(): Promise<number> {
    const { messages } = await this.http.json<{ messages: number }>("GET", "/jsz");
    return messages * this.messagePoints;
  }

  async group(): Promise<Group> {
    const consumer = await this.#client.consumers.get(STREAM, CONSUMER);
    return {
      consumers: CONSUMERS,
      poll: async () => {
        const message = await consumer.next({ expires: PULL_WAIT_MS });
        return { points: message ? this.messagePoints : 0, commit: async () => message?.ackAck() };
      },
    };
  }
}

export async function withJetStream<T>(
  work: (writer: Contender, group: Group) => Promise<T>,
): Promise<T> {
  const program = await debianProgram("nats-server", "usr/sbin/nats-server");
  const [port, monitorPort] = [await freePort(), await freePort()];
  const flags = [
    "--jetstream",
    "--addr",
    HOST,
    "--port",
    `${port}`,
    "--http_port",
    `${monitorPort}`,
  ];
  return withDataDir((dataDir) =>
    withDaemon([program, ...flags, "--store_dir", dataDir], async () => {
      const nats = await eventually(() => connect({ servers: `${HOST}:${port}` }));
      try {
        const { streams, consumers } = await nats.jetstreamManager();
        await streams.add({ name: STREAM, subjects: [STREAM], storage: StorageType.File });
        await consumers.add(STREAM, { durable_name: CONSUMER, ack_policy: AckPolicy.Explicit });
        const monitor = new HttpClient(`http://${HOST}:${monitorPort}`);
        return await checked(new JetStream(monitor, nats.jetstream()), async (it) =>
          work(it, await it.group()),
        );
      } finally {
        await nats.close();
      }
    }),
  );
}
