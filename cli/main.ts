/** The `headrace` command. A subcommand is one file in commands/ and one line here. */
import { Command } from "commander";
import { messageOf } from "../core/errors.ts";
import manifest from "../package.json" with { type: "json" };
import { serveCommand } from "./commands/serve.ts";

const program = new Command("headrace")
  .description(manifest.description)
  .version(manifest.version)
  .addCommand(serveCommand());

try {
  await program.parseAsync();
} catch (error) {
  console.error(`error: ${messageOf(error)}`);
  process.exitCode = 1;
}
