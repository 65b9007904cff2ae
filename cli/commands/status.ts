import type { Command } from "commander";
import { groupBy } from "../../core/groups.ts";
import type { CopyProgress } from "../../core/growth.ts";
import { describeGrowth } from "../../core/growth.ts";
import { connect, EXIT, examples, report } from "../common.ts";
import { printLine, printTable } from "../output.ts";
import { listSubscriptions, printSubscriptions } from "./group.ts";
import { type PipeStatus, printPipes } from "./pipe.ts";

interface RegionStatus {
  region: string;
  database: string;
  model: string;
  lastIndex: number;
  hotBytes: number;
  load: { share: number };
  nearLimit: boolean;
  growStatement: string | null;
  growth: CopyProgress | null;
  lastError: string | null;
}

export function addStatus(program: Command): void {
  program
    .command("status")
    .description("show regions, pipes and groups, with their lag and errors")
    .option("--check", `exit with ${EXIT.unhealthy} if anything is failing or parked`)
    .addHelpText("after", examples("status", "status --check --json"))
    .action(status);
}

/** One line for each database, by its busiest region. */
function printNearLimit(regions: readonly RegionStatus[]): void {
  const rising = regions.filter((it) => it.nearLimit).sort((a, b) => a.load.share - b.load.share);
  const busiest = new Map(rising.map((it) => [`${it.model} ${it.database}`, it]));
  for (const { region, database, model, growStatement } of busiest.values()) {
    const remedy = growStatement
      ? `Run this in the ${model} dialect: ${growStatement}`
      : "It can have no more regions, so send some of its devices to another database.";
    printLine(`Region ${region} of ${database} is near its limit. ${remedy}`);
  }
}

function printGrowths(regions: readonly RegionStatus[]): void {
  for (const own of groupBy(regions, (it) => `${it.model} ${it.database}`).values()) {
    const progress = own.flatMap(({ growth }) => growth ?? []);
    if (progress.length === 0) continue;
    printLine(
      `${own[0].database} is growing. ${describeGrowth(progress[0].regionCount, progress, null)}`,
    );
  }
}

async function status({ check }: { check?: boolean }, command: Command): Promise<void> {
  const client = connect(command);
  const [{ regions }, { pipes }, subscriptions] = await Promise.all([
    client.request<{ regions: RegionStatus[] }>("GET", "/v1/regions"),
    client.request<{ pipes: PipeStatus[] }>("GET", "/v1/pipes"),
    listSubscriptions(client),
  ]);
  const healthy =
    [...regions, ...pipes, ...subscriptions].every(({ lastError }) => !lastError) &&
    subscriptions.every(({ parked }) => parked === 0);
  report(command, { healthy, regions, pipes, subscriptions }, () => {
    printTable(
      ["Database", "Model", "Region", "Last index", "Hot bytes", "Load %", "Error"],
      regions.map((it) => [
        it.database,
        it.model,
        it.region,
        it.lastIndex,
        it.hotBytes,
        Math.round(100 * it.load.share),
        it.lastError ?? "",
      ]),
    );
    printNearLimit(regions);
    printGrowths(regions);
    printLine("");
    printPipes(pipes);
    printLine("");
    printSubscriptions(subscriptions);
    printLine("");
    printLine(healthy ? "Nothing is failing or parked." : "Something is failing or parked.");
  });
  if (check && !healthy) process.exitCode = EXIT.unhealthy;
}
