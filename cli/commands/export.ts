import { type Command, Option } from "commander";
import { examples, wantsJson } from "../common.ts";
import type { ExportFlags } from "../transfer/export.ts";

export function addExport(program: Command): void {
  program
    .command("export")
    .description("write a table or series as CSV or TsFiles")
    .option("-o, --output <file>", "standard output by default")
    .option("-d, --database <name>", "a table's database, or a path such as root.farm")
    .option("-t, --table <name>", "the table")
    .option("--path <pattern>", "series, such as root.farm.**")
    .option("--start <time>", "the first time, as an integer or in ISO 8601")
    .option("--end <time>", "the last time")
    .addOption(
      new Option("--format <format>", "by default as --output ends").choices(["csv", "tsfile"]),
    )
    .addOption(new Option("--layout <layout>", "of series in CSV").choices(["time", "device"]))
    .addOption(new Option("--times <style>", "of times in CSV").choices(["iso", "integer"]))
    .option("--no-types", "leave types out of the CSV header")
    .option("--bom", "start with the mark by which Excel knows UTF-8")
    .addHelpText(
      "after",
      examples(
        "export -d wind -t turbines -o turbines.csv",
        "export --path 'root.wind.**' --start 2026-01-01T00:00:00Z -o wind.tsfile",
      ),
    )
    .action(async (flags: ExportFlags, command: Command) => {
      if (flags.output === undefined && (flags.format === "tsfile" || wantsJson(command))) {
        command.error("error: --format tsfile and --json need --output");
      }
      const { exportData } = await import("../transfer/export.ts");
      await exportData(command, flags);
    });
}
