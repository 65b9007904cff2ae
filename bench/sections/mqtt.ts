import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { PROJECT_DIR } from "../../cli/serve/config.ts";
import { eventually } from "../../test/support/eventually.ts";
import type { Comparison, Effort, Measurement, Section } from "../section.ts";
import { type Contender, checked, expectPoints, withDataDir } from "../support/contender.ts";
import { Headrace } from "../support/headrace.ts";
import { IOTDB, withIotdb } from "../support/iotdb.ts";
import { inRounds, stepsPerSecond } from "../support/measure.ts";
import { withMqttDevices } from "../support/mqtt-devices.ts";
import { DATABASE } from "../support/sensors.ts";
import { ROW_WRITERS } from "./rows.ts";

const DEVICES = 5000;
const MEASUREMENTS = ["rpm", "heat"];
const STORING_MS_MAX = 300_000;

/** Gives each device's next reading. */
function readings(): (device: number) => string {
  const counts = new Uint32Array(DEVICES);
  return (device) => {
    const count = ++counts[device];
    const values = [1400 + (count % 100), 20 + (count % 50) / 4];
    return `{"device":"${DATABASE}.d${device}","timestamp":${1_700_000_000_000 + count * 1000},"measurements":${JSON.stringify(MEASUREMENTS)},"values":[${values}]}`;
  };
}

/** `headrace serve --mqtt-port`, in a process of its own. */
function withServe<T>(
  work: (headrace: Headrace, port: number, url: string) => Promise<T>,
): Promise<T> {
  return withDataDir(async (data) => {
    const serve = [
      "cli/main.ts",
      "serve",
      "--json",
      "--port",
      "0",
      "--mqtt-port",
      "0",
      "--data",
      data,
    ];
    const child = spawn(
      "setpriv",
      ["--pdeathsig", "KILL", process.execPath, "--import", "tsx", ...serve],
      {
        cwd: PROJECT_DIR,
        stdio: ["ignore", "pipe", "inherit"],
      },
    );
    const ended = once(child, "exit");
    try {
      let text = "";
      for await (const line of createInterface({ input: child.stdout })) {
        text += line;
        if (/^(\{.*)?\}$/.test(line)) break;
      }
      const { url, ports } = JSON.parse(text);
      child.stdout.resume();
      return await checked(new Headrace(url), (headrace) => work(headrace, ports.mqtt, url));
    } finally {
      child.kill();
      await ended;
    }
  });
}

/** The first reading of each device makes its series, and is not measured. */
async function sendAll(
  { sustained }: Effort,
  contender: Contender,
  senders: number,
  send: (sender: number, reading: string) => Promise<unknown>,
  untilStored?: () => Promise<void>,
): Promise<number[]> {
  const next = readings();
  let turn = 0;
  const step = async (sender: number): Promise<void> => {
    await send(sender, next(senders === DEVICES ? sender : turn++ % DEVICES));
    contender.pointsWritten += MEASUREMENTS.length;
  };
  await stepsPerSecond(senders, (started) => started < DEVICES, step);
  await untilStored?.();
  return inRounds(sustained, async (ms) => {
    const [start, before] = [performance.now(), contender.pointsWritten];
    await stepsPerSecond(senders, (_, elapsed) => elapsed < ms, step);
    await untilStored?.();
    return (
      (1000 * (contender.pointsWritten - before)) /
      MEASUREMENTS.length /
      (performance.now() - start)
    );
  });
}

function publishAll(
  effort: Effort,
  contender: Contender,
  target: number | string,
  untilStored?: () => Promise<void>,
): Promise<number[]> {
  return withMqttDevices(target, DEVICES, ({ publish }) =>
    sendAll(effort, contender, DEVICES, publish, untilStored),
  );
}

function compare(name: string, ours: number[], against: Measurement, atLeast?: number): Comparison {
  const target = atLeast === undefined ? undefined : { atLeast };
  return { name, unit: "messages/s", ours: { name: "Headrace", samples: ours }, against, target };
}

export const mqtt: Section = {
  name: "mqtt",
  summary: `${DEVICES} connections at QoS 1, beside single HTTP requests and IoTDB, which does not sync`,
  fullOnly: true,
  async run(effort) {
    const requests = await withServe((it) =>
      sendAll(effort, it, ROW_WRITERS, (_, reading) => it.http.send("POST", "/v1/write", reading)),
    );
    const tcp = await withServe((it, port) => publishAll(effort, it, port));
    const sockets = await withServe((it, _, url) => publishAll(effort, it, url));
    // It acknowledges before it writes, so a round lasts until all of it can be counted.
    const theirs = await withIotdb((it) =>
      publishAll(effort, it, it.instance.mqttPort, () =>
        eventually(
          async () => expectPoints(await it.pointsStored(), it.pointsWritten, "stored"),
          STORING_MS_MAX,
        ),
      ),
    );
    const single = { name: "single HTTP requests", samples: requests };
    return [
      compare("MQTT over TCP", tcp, single, 5),
      compare("MQTT over WebSocket", sockets, single),
      compare("MQTT over TCP", tcp, { name: IOTDB, samples: theirs }),
    ];
  },
};
