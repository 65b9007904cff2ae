/** The service keeps no session, so the dialect, the database and the time zone are kept here. */
import type { Command } from "commander";
import type { Headrace } from "../../clients/typescript/index.ts";
import { formatInstant } from "../../core/calendar.ts";
import type { DataType, Model } from "../../core/tablet.ts";
import type { Precision } from "../../core/time.ts";
import { statementsOf } from "../../formats/sql/script.ts";
import { countLineEnds } from "../../formats/text/encoding.ts";
import { connect, precisionOf, wantsJson } from "../common.ts";
import { counted, printJson, printLine, printNote, printTable } from "../output.ts";

export interface SqlFlags {
  dialect?: Model;
  database?: string;
  replica?: string;
  timezone?: string;
}

interface Reply {
  columns: { name: string; type: DataType }[];
  rows: unknown[][];
  warnings?: string[];
  timezone?: string;
}

const SET_DIALECT = /^set\s+sql_dialect\s*=\s*(tree|table)$/i;
const USE = /^use\s+("(?:[^"]|"")*"|[^\s/-]+)/i;

export class Session {
  dialect: Model;
  database: string | undefined;
  #timezone: string | undefined;
  readonly #replica: string | undefined;
  readonly #client: Headrace;
  readonly #json: boolean;
  #precision: Precision | undefined;

  constructor(command: Command, { dialect, database, replica, timezone }: SqlFlags) {
    this.#timezone = timezone;
    this.dialect = dialect ?? (database === undefined ? "tree" : "table");
    this.database = database;
    this.#replica = replica;
    this.#client = connect(command);
    this.#json = wantsJson(command);
  }

  /** Stops at the first failure, whose message then says where in `source` the statement starts. */
  async runScript(script: string, source?: string): Promise<void> {
    for (const { sql, start } of statementsOf(script, this)) {
      try {
        await this.run(sql);
      } catch (error) {
        if (source !== undefined && error instanceof Error) {
          const line = countLineEnds(script.slice(0, start)) + 1;
          error.message = `In the statement at line ${line} of ${source}: ${error.message}`;
        }
        throw error;
      }
    }
  }

  async run(statement: string, signal?: AbortSignal): Promise<void> {
    const sql = statement.trimEnd();
    const switched = SET_DIALECT.exec(sql)?.[1];
    if (switched) {
      this.dialect = switched.toLowerCase() as Model;
      return;
    }
    const used = USE.exec(sql)?.[1];
    const dialect = used ? "table" : this.dialect;
    const database = dialect === "table" ? this.database : undefined;
    const body = { dialect, database, sql, replica: this.#replica, timezone: this.#timezone };
    const reply = await this.#client.request<Reply>("POST", "/v1/sql", body, { signal });
    this.#timezone = reply.timezone ?? this.#timezone;
    if (used) {
      this.dialect = "table";
      this.database = used.replace(/^"|"$/g, "").replaceAll('""', '"');
    }
    if (this.#json) printJson(reply);
    else await this.#print(reply);
  }

  async #print({ columns, rows, warnings = [] }: Reply): Promise<void> {
    for (const warning of warnings) printNote(`warning: ${warning}`);
    if (columns.length === 0) return printLine("OK");
    this.#precision ??= await precisionOf(this.#client);
    const precision = this.#precision;
    const shown = (cell: unknown, at: number): unknown => {
      if (cell === null) return null;
      if (columns[at].type === "TIMESTAMP") return formatInstant(BigInt(cell as number), precision);
      return columns[at].type === "BLOB" ? Buffer.from(cell as string, "base64") : cell;
    };
    printTable(
      columns.map(({ name }) => name),
      rows.map((row) => row.map(shown)),
    );
    printLine(`(${counted(rows.length, "row")})`);
  }
}
