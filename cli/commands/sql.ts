import { createReadStream } from "node:fs";
import { type Command, Option } from "commander";
import { examples } from "../common.ts";
import type { SqlFlags } from "../sql/session.ts";

export function addSql(program: Command): void {
  program
    .command("sql")
    .description("run statements, a file of them, or a shell")
    .argument("[statements]", "without them or --file, standard input is read")
    .option("-f, --file <path>", "a script; it stops at the first failure")
    .option(
      "--encoding <name>",
      "the script's code page; none for UTF-8 or after a byte order mark",
    )
    .option("-d, --database <name>", "as after USE")
    .addOption(
      new Option("--dialect <dialect>", "table with --database, or else tree").choices([
        "tree",
        "table",
      ]),
    )
    .option("--timezone <zone>", "as after SET TIME ZONE")
    .option("--replica <hint>", "query this replica's followers")
    .addHelpText(
      "after",
      examples(
        'sql "SELECT LAST * FROM root.wind.**"',
        'sql -d wind "SELECT * FROM turbines LIMIT 5"',
        "sql -f schema.sql",
        "sql",
      ),
    )
    .action(sql);
}

async function sql(
  statements: string | undefined,
  flags: SqlFlags & { file?: string; encoding?: string },
  command: Command,
): Promise<void> {
  const { file, encoding } = flags;
  if (statements !== undefined && file !== undefined) {
    command.error("error: give statements or --file, not both");
  }
  const { Session } = await import("../sql/session.ts");
  const session = new Session(command, flags);
  if (statements !== undefined) return session.runScript(statements);
  if (file === undefined && process.stdin.isTTY) {
    const { runShell } = await import("../sql/shell.ts");
    return runShell(session, command);
  }
  const { decodeText } = await import("../../formats/text/encoding.ts");
  let script = "";
  const pieces = file === undefined ? process.stdin : createReadStream(file);
  for await (const text of decodeText(pieces, encoding)) script += text;
  return session.runScript(script, file ?? "standard input");
}
