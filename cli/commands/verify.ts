import { type Command, Option } from "commander";
import type { Headrace } from "../../clients/typescript/index.ts";
import { readScope } from "../../core/auth/checks.ts";
import { fail, quoted } from "../../core/errors.ts";
import { intersectScopes } from "../../core/pattern/scope.ts";
import { type Comparison, compare, type Difference } from "../../core/verify/compare.ts";
import type { Coverage } from "../../core/verify/coverage.ts";
import type { SeriesName } from "../../core/verify/ledger.ts";
import { connect, EXIT, examples, parseName, report } from "../common.ts";
import { counted, printLine, printNote, printTable } from "../output.ts";
import { digestsAt, framesAt } from "../verify/deployment.ts";
import {
  caveatsOf,
  openDestination,
  rangeOf,
  requireComparable,
  type VerifyOptions,
} from "../verify/plan.ts";

interface ListedPipe {
  readonly name: string;
  readonly dialect: string;
  readonly remainingEvents: number;
}

interface Verdict extends Comparison {
  readonly pipe: string;
  readonly dialect: string;
  readonly destination: string;
  readonly equal: boolean;
  /** The ranges that were sent again. `differences` are those that are left. */
  readonly resent: readonly Difference[];
  readonly notes: readonly string[];
}

/** A repair can overtake the pipe with a value that has just been overwritten. The next mends that. */
const REPAIR_ROUNDS_MAX = 2;

async function verify(
  client: Headrace,
  pipe: ListedPipe,
  options: VerifyOptions,
): Promise<Verdict> {
  const { name, dialect } = pipe;
  const path = `/v1/pipes/${encodeURIComponent(name)}/coverage?dialect=${dialect}`;
  const coverage = await client.request<Coverage>("GET", path);
  requireComparable(name, coverage);
  const range = rangeOf(coverage, options);
  const readable = intersectScopes(...coverage.readers.map(readScope));
  const isCovered = ({ device, column }: SeriesName): boolean =>
    "path" in device
      ? readable.hasSeries(device.path, column)
      : readable.hasTable(device.database, device.table);
  const destination = await openDestination(name, coverage, options);
  try {
    const run = (): Promise<Comparison> =>
      compare(digestsAt(client, coverage), destination.digests, range, isCovered);
    let comparison = await run();
    let resent: Difference[] = [];
    for (let round = 0; options.repair && round < REPAIR_ROUNDS_MAX; round++) {
      const mendable = comparison.differences.filter(({ sourcePoints }) => sourcePoints > 0);
      if (mendable.length === 0) break;
      for (const difference of mendable) {
        for await (const frames of framesAt(client, coverage, difference)) {
          await destination.send(frames);
        }
      }
      resent = resent.concat(mendable);
      comparison = await run();
    }
    const equal = comparison.differences.length === 0;
    const notes = equal ? [] : caveatsOf(coverage, pipe.remainingEvents);
    if (!equal && options.repair) notes.push("A repair deletes nothing at the destination.");
    for (const { name: user } of coverage.readers.filter(({ root }) => !root)) {
      notes.push(`Only what ${quoted(user)} may read was compared.`);
    }
    return {
      pipe: name,
      dialect,
      destination: destination.name,
      equal,
      ...comparison,
      resent,
      notes,
    };
  } finally {
    await destination.close();
  }
}

function printSeries({ device, column }: SeriesName): string {
  if ("path" in device) return `${device.path}.${column}`;
  const tags = device.tags.map(([name, value]) => `${name}=${quoted(value)}`).join(",");
  return `${device.database}.${device.table}{${tags}}.${column}`;
}

function printDifferences(differences: readonly Difference[]): void {
  printTable(
    ["series", "from", "to", "source", "destination"],
    differences.map((it) => [
      printSeries(it),
      ...(it.isAttribute ? ["attribute", ""] : [it.start, it.end]),
      it.sourcePoints,
      it.destinationPoints,
    ]),
  );
}

function printVerdict(verdict: Verdict): void {
  const { pipe, dialect, destination, equal, series, points, differences, resent } = verdict;
  if (resent.length > 0) {
    printLine(`Sent ${counted(resent.length, "range")} again:`);
    printDifferences(resent);
  }
  const outcome = equal ? "equal" : `different in ${counted(differences.length, "range")}`;
  const size = `${counted(points, "point")} in ${series} series`;
  printLine(`${pipe} (${dialect}) and ${destination}: ${outcome}; ${size}.`);
  if (!equal) printDifferences(differences);
  for (const note of verdict.notes) printNote(`note: ${note}`);
}

export function addVerify(program: Command): void {
  const to = (flags: string, variable: string, description: string): Option =>
    new Option(flags, description).env(variable);
  program
    .command("verify")
    .description(`compare a pipe's source and destination; exits ${EXIT.unhealthy} if they differ`)
    .argument("<pipe>", "its name", parseName)
    .addOption(new Option("--dialect <name>", "by default both").choices(["tree", "table"]))
    .option("--to <address>", "a URL, or IoTDB's host:port; by default the pipe's")
    .addOption(to("--to-user <name>", "HEADRACE_TO_USER", "by default the pipe's"))
    .addOption(to("--to-password <text>", "HEADRACE_TO_PASSWORD", "at the destination"))
    .addOption(to("--to-token <text>", "HEADRACE_TO_TOKEN", "in place of a user and password"))
    .option("--start <time>", "the first time to compare, an integer or ISO 8601")
    .option("--end <time>", "the last time to compare")
    .option("--repair", "send the ranges that differ again, and compare once more")
    .addHelpText(
      "after",
      examples(
        "verify mirror --to-password secret",
        "verify to_plant --to-password root --end 2026-01-01T00:00:00Z --repair",
      ),
    )
    .action(async (name: string, options: VerifyOptions, command: Command) => {
      const client = connect(command);
      const { pipes } = await client.request<{ pipes: ListedPipe[] }>("GET", "/v1/pipes");
      const named = pipes.filter(
        (it) => it.name === name && (options.dialect ?? it.dialect) === it.dialect,
      );
      if (named.length === 0) {
        fail("PIPE_NOT_FOUND", `There is no pipe ${quoted(name)}. SHOW PIPES lists them.`);
      }
      for (const pipe of named) {
        const verdict = await verify(client, pipe, options);
        report(command, verdict, () => printVerdict(verdict));
        if (!verdict.equal) process.exitCode = EXIT.unhealthy;
      }
    });
}
