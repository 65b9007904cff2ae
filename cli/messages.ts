/** Messages and parked events, as the commands show them. */
import type { Command } from "commander";
import type { Tablet } from "../clients/typescript/index.ts";
import { formatInstant } from "../core/calendar.ts";
import type { Precision } from "../core/time.ts";
import { connect, precisionOf, queryOf, report, wantsJson } from "./common.ts";
import { cellText, counted, printJson, printLine } from "./output.ts";

/** In JSON a time is a number where that is exact, which prints alike. */
export interface ShownMessage {
  readonly region: string;
  readonly tablets?: readonly Tablet[];
  readonly delete?: unknown;
  readonly file?: { readonly name: string };
  readonly sql?: string;
}

/** A line for each row. */
export function printMessage(message: ShownMessage, precision: Precision, json: boolean): void {
  if (json) {
    printJson(message);
    return;
  }
  if (message.sql) printLine(message.sql);
  if (message.delete) printLine(`delete ${cellText(message.delete)}`);
  if (message.file) printLine(`file ${message.file.name}`);
  for (const tablet of message.tablets ?? []) {
    const source = tablet.model === "tree" ? tablet.device : `${tablet.database}.${tablet.table}`;
    for (const [row, time] of tablet.timestamps.entries()) {
      const cells = tablet.columns.flatMap(({ name, values }) =>
        values[row] === null ? [] : `${name}=${cellText(values[row])}`,
      );
      printLine(`${formatInstant(BigInt(time), precision)}  ${source}  ${cells.join(" ")}`);
    }
  }
}

/** Every page of a pipe's or a subscription's `parked` route. */
export async function printParked(command: Command, path: string, query = {}): Promise<void> {
  const client = connect(command);
  const precision = await precisionOf(client);
  const json = wantsJson(command);
  let after: string | undefined;
  let count = 0;
  do {
    const page = await client.request<{
      messages: (ShownMessage & { id: string; reason?: string })[];
      next: string | null;
    }>("GET", `${path}/parked${queryOf({ ...query, after })}`);
    for (const message of page.messages) {
      if (!json) printLine(`# ${message.id}${message.reason ? `: ${message.reason}` : ""}`);
      printMessage(message, precision, json);
    }
    count += page.messages.length;
    after = page.next ?? undefined;
  } while (after !== undefined);
  if (count === 0 && !json) printLine("Nothing is parked.");
}

/** Redrives or discards what is parked: all of it, when no id is given. */
export async function settleParked(
  command: Command,
  path: string,
  ids: readonly string[],
  verb: string,
): Promise<void> {
  const reply = await connect(command).request<{ accepted: string[]; stale: string[] }>(
    "POST",
    path,
    ids.length > 0 ? { ids } : {},
  );
  report(command, reply, () => printLine(`${verb} ${counted(reply.accepted.length, "message")}.`));
  if (reply.stale.length > 0) throw new Error(`Not parked: ${reply.stale.join(", ")}.`);
}
