import { once } from "node:events";
import { WebSocket } from "ws";
import type { Effort, Section } from "../section.ts";
import { BARE, withBare } from "../support/bare.ts";
import type { Contender } from "../support/contender.ts";
import { type Delivery, readMessages, withHeadrace } from "../support/headrace.ts";
import { jsonTablets, type Source } from "../support/sensors.ts";
import { compareTrips, TRIP_MS_MAX, timeDeliveries } from "../support/trips.ts";

async function nextFrame(socket: WebSocket): Promise<Buffer> {
  const [frame] = await once(socket, "message", { signal: AbortSignal.timeout(TRIP_MS_MAX) });
  return frame;
}

async function timePushes(
  effort: Effort,
  contender: Contender,
  source: Source,
  path: string,
  receive: (socket: WebSocket) => Promise<Delivery>,
): Promise<number[][]> {
  const { url, headers } = contender.http;
  const socket = new WebSocket(new URL(path, url), { headers });
  try {
    await once(socket, "open");
    return await timeDeliveries(effort, contender, source, () => receive(socket));
  } finally {
    socket.terminate();
  }
}

/** The bare chain pushes one packed row: a time, and then its points. */
async function receiveBare(socket: WebSocket): Promise<Delivery> {
  const numbers = (await nextFrame(socket)).length / Float64Array.BYTES_PER_ELEMENT;
  return { points: numbers - 1, commit: async () => {} };
}

async function receiveMessages(socket: WebSocket): Promise<Delivery> {
  let frame = await nextFrame(socket);
  // Frames other than messages are JSON.
  while (String(frame).startsWith("{")) frame = await nextFrame(socket);
  const { points, ids } = readMessages(frame);
  return {
    points,
    commit() {
      socket.send(JSON.stringify({ type: "commit", ids, ref: 1, credits: ids.length }));
      return nextFrame(socket);
    },
  };
}

export const push: Section = {
  name: "push",
  summary: "from sending one row until a WebSocket has it",
  async run(effort) {
    const chain = await withBare((bare) =>
      timePushes(effort, bare, jsonTablets(1), "/stream", receiveBare),
    );
    const rounds = await withHeadrace(async (headrace) => {
      const source = jsonTablets(1);
      await headrace.write(source(0));
      const path = `${await headrace.subscribe("push", "incremental")}/stream?format=binary`;
      return timePushes(effort, headrace, source, path, receiveMessages);
    });
    const against = { name: `${BARE}, two objects`, rounds: chain };
    return compareTrips("write to push", { name: "Headrace", rounds }, against, { 50: 3 });
  },
};
