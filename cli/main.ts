/** The `headrace` command. A subcommand is one file in commands/ and one line here. */
import { Command, CommanderError } from "commander";
import manifest from "../package.json" with { type: "json" };
import { addBackup } from "./commands/backup.ts";
import { addCost } from "./commands/cost.ts";
import { addExport } from "./commands/export.ts";
import { addGateway } from "./commands/gateway.ts";
import { addGroup } from "./commands/group.ts";
import { addImport } from "./commands/import.ts";
import { addPipe } from "./commands/pipe.ts";
import { addRelay } from "./commands/relay.ts";
import { addServe } from "./commands/serve.ts";
import { addSql } from "./commands/sql.ts";
import { addStatus } from "./commands/status.ts";
import { addTail } from "./commands/tail.ts";
import { addVerify } from "./commands/verify.ts";
import { addGlobalOptions, EXIT, examples, reportFailure } from "./common.ts";

// Subcommands inherit these settings when they are added.
const program = new Command("headrace")
  .description(manifest.description)
  .version(manifest.version)
  .configureHelp({ showGlobalOptions: true })
  .exitOverride()
  .addHelpText("after", examples("serve --demo", "status", 'sql "SHOW DATABASES"'))
  .addHelpText(
    "after",
    "\nExit codes: 0 done, 1 failed, 2 wrong usage, 3 unavailable, 4 denied, 5 not in order.",
  );
addGlobalOptions(program);
addServe(program);
addGateway(program);
addStatus(program);
addCost(program);
addSql(program);
addTail(program);
addPipe(program);
addGroup(program);
addImport(program);
addExport(program);
addRelay(program);
addVerify(program);
addBackup(program);

// A reader such as `head` has seen enough.
process.stdout.on("error", (error: NodeJS.ErrnoException) => {
  process.exit(error.code === "EPIPE" ? 0 : reportFailure(program, error));
});

try {
  await program.parseAsync();
} catch (error) {
  if (error instanceof CommanderError) process.exitCode = error.exitCode === 0 ? 0 : EXIT.usage;
  else process.exitCode = reportFailure(program, error);
}
