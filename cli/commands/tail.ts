import type { Command } from "commander";
import {
  connect,
  examples,
  interruption,
  parseCount,
  parseName,
  precisionOf,
  wantsJson,
} from "../common.ts";
import { printMessage, type ShownMessage } from "../messages.ts";
import { printNote } from "../output.ts";

const WAIT_MS = 20_000;

interface TailReply {
  messages: ShownMessage[];
  cursor: string;
  missed: number;
}

export function addTail(program: Command): void {
  program
    .command("tail")
    .description("watch a topic's new writes, consuming nobody's messages")
    .argument("<topic>", "the topic", parseName)
    .option("-n, --count <number>", "end after this many messages", parseCount)
    .addHelpText("after", examples("tail wind_live", "tail wind_live --json -n 10"))
    .action(tail);
}

async function tail(topic: string, flags: { count?: number }, command: Command): Promise<void> {
  const precision = await precisionOf(connect(command));
  // Once the service has answered, a restart of it is waited out.
  const client = connect(command, { retryMs: Number.POSITIVE_INFINITY });
  const signal = interruption();
  const path = `/v1/topics/${encodeURIComponent(topic)}/tail`;
  // The route changes nothing. A key is how the client is told that it may repeat a POST.
  const options = { signal, idempotencyKey: "tail" };
  let left = flags.count ?? Number.POSITIVE_INFINITY;
  try {
    let { cursor } = await client.request<TailReply>("POST", path, {}, options);
    printNote(`Watching ${topic}.`);
    while (left > 0) {
      const reply = await client.request<TailReply>(
        "POST",
        path,
        { cursor, waitMs: WAIT_MS },
        options,
      );
      if (reply.missed > 0)
        printNote(`Log entries trimmed before they were read: ${reply.missed}.`);
      for (const message of reply.messages.slice(0, left)) {
        printMessage(message, precision, wantsJson(command));
      }
      left -= reply.messages.length;
      cursor = reply.cursor;
    }
  } catch (error) {
    if (!signal.aborted) throw error;
  }
}
