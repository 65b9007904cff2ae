import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { createInterface } from "node:readline";
import type { Command } from "commander";
import { statementsOf } from "../../formats/sql/script.ts";
import { reportFailure } from "../common.ts";
import { printable, printNote } from "../output.ts";
import { statePath } from "../state.ts";
import type { Session } from "./session.ts";

const HISTORY_SIZE = 1000;
/** Statements that may hold a secret are not written to disk. */
const SECRET = /password|secret|token|header\.|\b(create|alter)\s+user\b/i;
const HELP =
  "End a statement with ;. USE db; picks a database, SET SQL_DIALECT=tree; or =table; the dialect, and exit leaves.";

export async function runShell(session: Session, command: Command): Promise<void> {
  const file = statePath("sql-history");
  // Whole statements, the newest first.
  const history = existsSync(file) ? readFileSync(file, "utf8").split("\n").filter(Boolean) : [];
  const remember = (sql: string): void => {
    const line = `${sql.trim().replace(/\s*\n\s*/g, " ")};`;
    if (SECRET.test(sql) || line === history[0]) return;
    history.unshift(line);
    writeFileSync(file, history.slice(0, HISTORY_SIZE).join("\n"), { mode: 0o600 });
  };
  const lines = createInterface({
    input: process.stdin,
    output: process.stderr,
    history: [...history],
    historySize: HISTORY_SIZE,
  });
  let pending = "";
  let running: AbortController | undefined;
  let isOpen = true;
  const prompt = (): void => {
    const place = session.dialect === "table" && session.database ? `:${session.database}` : "";
    lines.setPrompt(pending ? "   ...> " : printable(`${session.dialect}${place}> `));
    if (isOpen) lines.prompt();
  };
  lines.on("close", () => {
    isOpen = false;
  });
  lines.on("SIGINT", () => {
    if (running) return running.abort(new Error("Interrupted. The statement may yet take effect."));
    pending = "";
    lines.write(null, { ctrl: true, name: "e" });
    lines.write(null, { ctrl: true, name: "u" });
    prompt();
  });

  printNote(HELP);
  prompt();
  for await (const line of lines) {
    const word = pending
      ? undefined
      : /^\s*(exit|quit|help)\s*;?\s*$/i.exec(line)?.[1].toLowerCase();
    if (word === "help") printNote(HELP);
    else if (word) break;
    const script = word ? "" : `${pending}${line}\n`;
    pending = "";
    running = new AbortController();
    try {
      for (const { sql, isEnded } of statementsOf(script, session)) {
        if (isEnded) {
          remember(sql);
          await session.run(sql, running.signal);
        } else pending = sql;
      }
    } catch (error) {
      reportFailure(command, error);
    }
    running = undefined;
    prompt();
  }
  lines.close();
}
