import { fileURLToPath } from "node:url";
import { startBridge } from "../../test/interop/support/bridge.ts";
import { IOTDB_SQL_VERSION, iotdbClasspath, startIotdb } from "../../test/interop/support/iotdb.ts";
import { ThriftClient } from "../../test/support/thrift.ts";
import type { Comparison, Measurement, Rounds, Section } from "../section.ts";
import { checked, expectPoints, sustainedWrites, TABLET_WRITERS } from "../support/contender.ts";
import { withGateway } from "../support/gateway.ts";
import { Headrace, withHeadrace } from "../support/headrace.ts";
import { inRounds } from "../support/measure.ts";
import {
  type Batch,
  binaryTablets,
  DATABASE,
  SENSORS,
  TABLET_ROWS,
  thriftTablets,
} from "../support/sensors.ts";

const WRITER_SOURCE = fileURLToPath(new URL("../support/TabletWriter.java", import.meta.url));
/** The JVM takes this many times as long as V8 to compile its hot code. */
const JVM_WARM_UPS = 3;
const UNIT = "M points/s";

class OverThrift extends Headrace {
  readonly #port: number;
  readonly #idle: ThriftClient[] = [];

  constructor(url: string, port: number) {
    super(url);
    this.#port = port;
  }

  override async write({ body, points }: Batch): Promise<void> {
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
  summary: "the same tablets through the gateway's Thrift port, and straight over HTTP",
  async run({ sustained }) {
    const http = await withHeadrace((it) => sustainedWrites(it, binaryTablets(), sustained));
    const ours = await withGateway((url, port) =>
      checked(new OverThrift(url, port), (it) => sustainedWrites(it, thriftTablets(), sustained)),
    );
    return [
      {
        name: "tablets over Thrift",
        unit: UNIT,
        ours: { name: "Headrace, Thrift", ...ours },
        against: { name: "Headrace, binary HTTP", ...http },
        target: { atLeast: 0.8 },
      },
    ];
  },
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
