import { fileURLToPath } from "node:url";
import { startBridge } from "../../test/interop/support/bridge.ts";
import { IOTDB_SQL_VERSION, iotdbClasspath, startIotdb } from "../../test/interop/support/iotdb.ts";
import { ThriftClient } from "../../test/support/thrift.ts";
import type { Comparison, Measurement, Rounds, Section } from "../section.ts";
import { checked, expectPoints, TABLET_WRITERS, writeFor } from "../support/contender.ts";
import { withGateway } from "../support/gateway.ts";
import { Headrace } from "../support/headrace.ts";
import { inRounds } from "../support/measure.ts";
import {
  type Batch,
  binaryTablets,
  DATABASE,
  SENSORS,
  type Source,
  TABLET_ROWS,
  thriftTablets,
} from "../support/sensors.ts";

const WRITER_SOURCE = fileURLToPath(new URL("../support/TabletWriter.java", import.meta.url));
/** The JVM takes this many times as long as V8 to compile its hot code. */
const JVM_WARM_UPS = 3;
const UNIT = "M points/s";

/** Sends a batch that has no path as a Thrift frame. */
class OverThrift extends Headrace {
  readonly #port: number;
  readonly #idle: ThriftClient[] = [];

  constructor(url: string, port: number) {
    super(url);
    this.#port = port;
  }

  override async write(batch: Batch): Promise<void> {
    const { path, body, points } = batch;
    if (path !== "") return super.write(batch);
    let client = this.#idle.pop();
    if (!client) {
      client = await ThriftClient.connect(this.#port);
      await client.logIn();
    }
    client.socket.write(body);
    const { code, message } = await client.reply("insertTablet");
    if (code !== 200) throw new Error(`A tablet was refused with ${code}: ${message}`);
    this.pointsWritten += points;
    this.#idle.push(client);
  }
}

async function javaRates(name: string, port: number, rounds: Rounds): Promise<Measurement> {
  const shape = [port, DATABASE, TABLET_WRITERS, TABLET_ROWS, SENSORS].map(String);
  const writer = startBridge("java", [
    "-cp",
    await iotdbClasspath(IOTDB_SQL_VERSION),
    WRITER_SOURCE,
    ...shape,
  ]);
  try {
    let written = 0;
    const samples = await inRounds(
      { ...rounds, warmUpMs: JVM_WARM_UPS * rounds.warmUpMs },
      async (ms) => {
        const { points, ns } = await writer.call(ms);
        written += points;
        return (1000 * points) / ns;
      },
    );
    expectPoints((await writer.call(0)).points, written, "stored");
    return { name, samples };
  } finally {
    await writer.stop();
  }
}

export const thrift: Section = {
  name: "thrift",
  summary: "the same tablets through the gateway's Thrift port, and straight over HTTP, in turns",
  run: ({ sustained }) =>
    withGateway((url, port) =>
      checked(new OverThrift(url, port), async (headrace) => {
        const frames = thriftTablets();
        // Each has devices of its own.
        const sources: Source[] = [binaryTablets(), (writer) => frames(TABLET_WRITERS + writer)];
        const rounds = await inRounds(sustained, async (ms) => [
          await writeFor(headrace, sources[0], ms),
          await writeFor(headrace, sources[1], ms),
        ]);
        const [against, ours] = ["binary HTTP", "Thrift"].map((form, at) => ({
          name: `Headrace, ${form}`,
          samples: rounds.map((round) => round[at]),
        }));
        return [
          { name: "tablets over Thrift", unit: UNIT, ours, against, target: { atLeast: 0.8 } },
        ];
      }),
    ),
};

export const thriftIotdb: Section = {
  name: "thrift-iotdb",
  summary: "IoTDB's Java client against both; only Headrace syncs before it answers",
  fullOnly: true,
  async run({ sustained }): Promise<Comparison[]> {
    const ours = await withGateway((_, port) => javaRates("Headrace", port, sustained));
    const iotdb = await startIotdb({ version: IOTDB_SQL_VERSION, jvmFlags: [] });
    const against = await javaRates(
      `IoTDB ${IOTDB_SQL_VERSION}`,
      iotdb.thriftPort,
      sustained,
    ).finally(iotdb.stop);
    return [{ name: "tablets from the Java client", unit: UNIT, ours, against }];
  },
};
