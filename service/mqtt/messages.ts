import type { Share, Verdict } from "../../formats/gather/contract.ts";
import type { Message } from "../../formats/mqtt/contract.ts";
import { readPayload } from "../../formats/mqtt/payload.ts";
import { type Protocol, writeBatch } from "../gather/batch.ts";
import type { Reporter } from "../write/journal.ts";
import { mqttAttempt } from "./login.ts";

/** Stores the MQTT messages of many connections. Each reading is stored or refused by itself. */
export function writeMessages(
  reporter: Reporter,
  shares: readonly Share<Message>[],
): Promise<Verdict[]> {
  const protocol: Protocol<Message> = {
    attemptOf: ({ clientId, address }) => mqttAttempt(reporter, clientId, address),
    read({ topic, payload }, at, sender) {
      const { readings, faults } = readPayload(topic, payload);
      for (const reading of readings) sender.add(at, { readings: [reading] });
      if (faults.length > 0) sender.faults.set(at, faults);
    },
  };
  return writeBatch(reporter, protocol, shares);
}
