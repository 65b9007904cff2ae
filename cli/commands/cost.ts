import { type Command, InvalidArgumentError, Option } from "commander";
import { estimateFleet, type Fleet, ROUTES } from "../../core/cost/fleet.ts";
import type { Bill } from "../../core/cost/prices.ts";
import { REGIONS_PER_DATABASE_MAX } from "../../core/limits.ts";
import { NEAR_LIMIT_SHARE } from "../../core/load.ts";
import { settingsOf } from "../../core/settings.ts";
import { connect, examples, parseCount, report } from "../common.ts";
import { counted, printLine, printTable } from "../output.ts";

type Flags = Omit<Fleet, "devices" | "intervalSeconds" | "route"> & {
  devices?: number;
  interval?: number;
  via: Fleet["route"];
};

interface Counted extends Bill {
  regions: { seconds: number; requests: number; messages: number; entries: number }[];
}

const UNIT_SECONDS: Record<string, number> = { ms: 0.001, s: 1, m: 60, h: 3600, d: 86_400 };
const FLEET_FLAGS = "A fleet, in place of the running deployment:";

const amount = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const money = new Intl.NumberFormat("en", { style: "currency", currency: "USD" });

function parseInterval(text: string): number {
  const [, count, unit] = /^(\d{1,9}(?:\.\d+)?) ?(ms|s|m|h|d)$/.exec(text) ?? [];
  const seconds = Number(count) * UNIT_SECONDS[unit];
  if (seconds > 0) return seconds;
  throw new InvalidArgumentError("Give a time with its unit, such as 500ms, 10s, 5m, 1h or 1d.");
}

function parseCountOrZero(text: string): number {
  if (/^\d{1,9}$/.test(text)) return Number(text);
  throw new InvalidArgumentError("Give a whole number, from 0.");
}

function parseRegions(text: string): number {
  if (parseCount(text) <= REGIONS_PER_DATABASE_MAX) return Number(text);
  throw new InvalidArgumentError(`A database has at most ${REGIONS_PER_DATABASE_MAX} regions.`);
}

export function addCost(program: Command): void {
  program
    .command("cost")
    .description("estimate a month on Cloudflare, for the running deployment or for a fleet")
    .optionsGroup(FLEET_FLAGS)
    .option("--devices <count>", "how many there are", parseCount)
    .option("--interval <time>", "between two writes of one, such as 10s", parseInterval)
    .addOption(new Option("--via <route>", "how they write").choices(ROUTES).default("http"))
    .option("--rows <count>", "in each write", parseCount, 1)
    .option("--values <count>", "in each row", parseCount, 2)
    .option("--groups <count>", "consumer groups that read it all", parseCountOrZero, 0)
    .option("--pipes <count>", "pipes that send it all", parseCountOrZero, 0)
    .option("--queries-per-minute <count>", "of a dashboard's size", parseCountOrZero, 0)
    .option("--regions <count>", "as many as the load needs, unless given", parseRegions)
    .addHelpText(
      "after",
      examples("cost", "cost --devices 5000 --interval 10s --via mqtt --groups 1"),
    )
    .action(cost);
}

function printBill({ meters, dollars }: Bill): void {
  const lines = [
    ...meters.map((it) => [it.name, amount.format(it.used), money.format(it.dollars)]),
    ["In all", "", money.format(dollars)],
  ];
  const width = (at: number): number => Math.max(...lines.map((line) => line[at].length));
  printTable(
    ["Meter", "Used", "A month"],
    lines.map(([name, used, price]) => [name, used.padStart(width(1)), price.padStart(width(2))]),
  );
  printLine("");
  printLine(
    "This is a model, not a bill: Cloudflare's list prices, applied to counts of a local run.",
  );
}

function costOfFleet(fleet: Fleet, command: Command): void {
  const estimate = estimateFleet(fleet, settingsOf(process.env as Record<string, string>));
  report(command, { isModel: true, fleet, ...estimate }, () => {
    const writes = amount.format(fleet.devices / fleet.intervalSeconds);
    printLine(
      `${counted(fleet.devices, "device")} by ${fleet.route}: ${writes} writes a second, into ${counted(estimate.regions, "region")}.`,
    );
    if (estimate.load >= NEAR_LIMIT_SHARE)
      printLine(
        `That is too few: each would run at ${Math.round(100 * estimate.load)}% of its limit.`,
      );
    printLine("");
    printBill(estimate);
  });
}

async function costOfDeployment(command: Command): Promise<void> {
  const estimate = await connect(command).request<Counted>("GET", "/v1/cost");
  report(command, estimate, () => {
    const { regions } = estimate;
    const total = (rate: "requests" | "messages" | "entries"): string =>
      amount.format(regions.reduce((sum, region) => sum + region[rate], 0));
    const minutes = Math.ceil(regions.reduce((most, it) => Math.max(most, it.seconds), 0) / 60);
    printLine(
      regions.length === 0
        ? "Nothing has been written yet. To estimate a fleet, give --devices and --interval."
        : `Over the last ${counted(minutes, "minute")}, each second: ${total("requests")} write requests, ` +
            `${total("messages")} messages and ${total("entries")} log entries, in ${counted(regions.length, "region")}.`,
    );
    printLine("");
    printBill(estimate);
  });
}

async function cost({ devices, interval, via, ...rest }: Flags, command: Command): Promise<void> {
  const isGiven = (option: Option): boolean =>
    command.getOptionValueSource(option.attributeName()) === "cli";
  if (!command.options.some(isGiven)) return costOfDeployment(command);
  if (devices === undefined || interval === undefined)
    command.error("error: a fleet needs both --devices and --interval.");
  costOfFleet({ devices, intervalSeconds: interval, route: via, ...rest }, command);
}
