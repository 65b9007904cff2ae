/** A statement within a session: those that only the gateway can answer, and what the others change. */
import type { ResultSet } from "../../../core/result.ts";
import type { Model } from "../../../core/tablet.ts";
import { OK, statusWith } from "../../../formats/thrift/replies.ts";
import type { Result } from "../../../formats/thrift/service.ts";
import type { Connection } from "./connection.ts";
import { type Started, type StatementOptions, startListing, startStatement } from "./results.ts";

const SET_DIALECT = /^\s*SET\s+SQL_DIALECT\s*=\s*(TREE|TABLE)[\s;]*$/i;
const SHOW_NODES = /^\s*SHOW\s+(?:(DATANODES)|AVAILABLE\s+URLS)[\s;]*$/i;

/** Java's clients replace the addresses that they were given with any other than this. */
const SAME_ADDRESS = "0.0.0.0";
const NODE_ID = 1;

export interface Outcome {
  /** Tells the client what has changed in its session, which it restores when it connects again. */
  readonly reply: Result<"executeStatement">;
  readonly rows: Started | null;
}

function nodes(port: number, inFull: boolean): ResultSet {
  const columns = [
    { name: "NodeID", type: "INT32" },
    { name: "Status", type: "TEXT" },
    { name: "RpcAddress", type: "TEXT" },
    { name: "RpcPort", type: "INT32" },
  ] as const;
  const first = inFull ? 0 : 2;
  return {
    shape: "listing",
    columns: columns.slice(first),
    rows: [[NODE_ID, "Running", SAME_ADDRESS, port].slice(first)],
  };
}

export async function runStatement(
  connection: Connection,
  sql: string,
  options: StatementOptions,
  dialect?: Model,
): Promise<Outcome> {
  const { session } = connection;
  const [, chosen] = SET_DIALECT.exec(sql) ?? [];
  if (chosen) {
    const next = chosen.toLowerCase() as Model;
    if (next !== session.dialect) session.database = null;
    session.dialect = next;
    return { reply: { status: OK, tableModel: next === "table" }, rows: null };
  }
  const asked = SHOW_NODES.exec(sql);
  const started = asked
    ? await startListing(nodes(connection.peer.socket.localPort ?? 0, asked[1] !== undefined))
    : await startStatement(connection, sql, options, dialect);
  const [{ head, end }] = started;
  const { zone, usedDatabase, droppedDatabase } = end ?? {};
  const isDropped = droppedDatabase === session.database;
  session.zone = zone ?? session.zone;
  session.database = isDropped ? null : (usedDatabase ?? session.database);
  const status = statusWith(end ?? {});
  return {
    reply: { status, database: usedDatabase, operationType: isDropped ? "dropDB" : undefined },
    rows: head.columns && started,
  };
}

/** For a statement whose rows nobody reads. */
export async function runForEffect(
  connection: Connection,
  sql: string,
  dialect?: Model,
): Promise<Outcome["reply"]> {
  const { reply, rows } = await runStatement(connection, sql, {}, dialect);
  rows?.[0].close();
  return reply;
}
