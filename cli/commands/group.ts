import { type Command, InvalidArgumentError, Option } from "commander";
import type { Headrace } from "../../clients/typescript/index.ts";
import type { Model } from "../../core/tablet.ts";
import { connect, examples, parseCount, parseName, report } from "../common.ts";
import { printParked, settleParked } from "../messages.ts";
import { printLine, printTable } from "../output.ts";

export interface SubscriptionStatus {
  group: string;
  topic: string;
  dialect: Model;
  lagEntries: number;
  parked: number;
  lastError: string | null;
  regions: {
    region: string;
    committedIndex: number;
    lastIndex: number;
    inFlight: number;
    lastError: string | null;
  }[];
}

export function subscriptionPath(group: string, topic: string): string {
  return `/v1/groups/${encodeURIComponent(group)}/subscriptions/${encodeURIComponent(topic)}`;
}

export async function listSubscriptions(client: Headrace): Promise<SubscriptionStatus[]> {
  type Reply = { groups: { subscriptions: SubscriptionStatus[] }[] };
  const { groups } = await client.request<Reply>("GET", "/v1/groups");
  return groups.flatMap(({ subscriptions }) => subscriptions);
}

export function printSubscriptions(subscriptions: readonly SubscriptionStatus[]): void {
  printTable(
    ["Group", "Topic", "Lag", "Parked", "Error"],
    subscriptions.map((it) => [it.group, it.topic, it.lagEntries, it.parked, it.lastError ?? ""]),
  );
}

async function show(command: Command, method: string, path: string, body?: object): Promise<void> {
  const status = await connect(command).request<SubscriptionStatus>(method, path, body);
  report(command, status, () => {
    printSubscriptions([status]);
    printLine("");
    printTable(
      ["Region", "Committed", "Last", "In flight"],
      status.regions.map((it) => [it.region, it.committedIndex, it.lastIndex, it.inFlight]),
    );
  });
}

function parseTarget(text: string): object {
  if (text === "earliest" || text === "latest") return { to: text };
  if (/^[^=,]+=\d+(,[^=,]+=\d+)*$/.test(text)) {
    const pairs = text.split(",").map((pair) => pair.split("="));
    return { indexes: Object.fromEntries(pairs.map(([region, index]) => [region, Number(index)])) };
  }
  // With no offset, the same command would mean another time on another machine.
  const writtenAt = /^\d{4}-\d\d-\d\dT.*(Z|[+-]\d\d:\d\d)$/.test(text)
    ? Date.parse(text)
    : Number.NaN;
  if (writtenAt >= 0) return { writtenAt };
  throw new InvalidArgumentError(
    "Give earliest, latest, a time such as 2026-01-02T03:04:05Z, or REGION=INDEX,...",
  );
}

export function addGroup(program: Command): void {
  const parent = program
    .command("group")
    .description("manage consumer groups and their subscriptions")
    .addHelpText("after", examples("group list", "group seek alerts farm earliest"));
  const add = (name: string, description: string, example = ""): Command =>
    parent
      .command(name)
      .description(description)
      .argument("<group>", "the consumer group", parseName)
      .argument("<topic>", "the topic", parseName)
      .addHelpText("after", examples(`group ${name} alerts farm ${example}`.trim()));

  parent
    .command("list")
    .description("list subscriptions with their lag")
    .addHelpText("after", examples("group list --json"))
    .action(async (_, command: Command) => {
      const subscriptions = await listSubscriptions(connect(command));
      report(command, { subscriptions }, () => printSubscriptions(subscriptions));
    });
  add("show", "show progress by region").action((group, topic, _, command) =>
    show(command, "GET", subscriptionPath(group, topic)),
  );
  add("subscribe", "subscribe a group to a topic", "--ordered --from latest")
    .option("--ordered", "hand out each region's messages in log order")
    .option("--max-attempts <number>", "deliveries before a message is parked", parseCount)
    .addOption(new Option("--from <end>", "where to start").choices(["earliest", "latest"]))
    .action((group, topic, terms, command) =>
      show(command, "PUT", subscriptionPath(group, topic), terms),
    );
  add("unsubscribe", "drop a subscription and all its state").action(
    async (group, topic, _, command) => {
      await connect(command).request("DELETE", subscriptionPath(group, topic));
      report(command, { group, topic }, () => printLine(`Unsubscribed ${group} from ${topic}.`));
    },
  );
  add("seek", "move the whole group", "2026-01-02T03:04:05Z")
    .argument("<to>", "earliest, latest, a time of writing, or REGION=INDEX,...", parseTarget)
    .action((group, topic, target, _, command) =>
      show(command, "POST", `${subscriptionPath(group, topic)}/seek`, target),
    );
  add("parked", "show messages that ran out of attempts").action((group, topic, _, command) =>
    printParked(command, subscriptionPath(group, topic)),
  );
  add("redrive", "deliver parked messages again")
    .argument("[ids...]", "all of them by default")
    .action((group, topic, ids, _, command) =>
      settleParked(command, `${subscriptionPath(group, topic)}/parked/redrive`, ids, "Redrove"),
    );
}
