/**
 * The editor's text and its last run, kept in step with the address. A run is one step for Back, and
 * the edits up to the next run are another. `run` in the address says that its text was run as it is.
 */
import { useEffect, useEffectEvent, useRef, useState } from "react";
import { isReadOnly } from "../../../clients/typescript/sql.ts";
import { statementsOf } from "../../../formats/sql/script.ts";
import { go, type Params, setParams, useChoice, useParam, useParams } from "../../address.ts";
import { client, DIALECTS } from "../../api/client.ts";
import { checkSession, refresh } from "../../api/load.ts";
import { useSession } from "../../api/session.ts";
import { toast } from "../../ui/toasts.tsx";
import { chooseZone, useZone } from "../../zone.ts";
import { loadHistory, saveHistory, withEntry } from "./history.ts";
import { runScript, runStatement, type ScriptOutcome, type Span, type SqlSession } from "./run.ts";
import { isSafeToKeep } from "./secrets.ts";

/** Browsers limit how often an address may change, and how long it is. */
const SAVE_AFTER_MS = 400;
const ADDRESS_CHARACTERS_MAX = 50_000;

export interface Run {
  /** All that the editor held, and where the part that ran starts. */
  readonly text: string;
  readonly from: number;
  readonly startedAt: number;
  /** Absent while it runs. */
  readonly end?: {
    readonly ms: number;
    readonly isCancelled: boolean;
    readonly outcome: ScriptOutcome;
  };
}

export interface Script {
  readonly text: string;
  readonly session: SqlSession;
  readonly run: Run | null;
  edit(text: string): void;
  /** Writes the text to the address now, and changes these with it. */
  save(changes?: Params): void;
  /** Runs a part of the text, or all of it, with `prefix` before each statement. */
  start(part?: Span, prefix?: string): void;
  cancel(): void;
}

/** By user, the address that this page last had. The menu's link, which has none, leads back to it. */
const lastQueries = new Map<string, string>();

function queryNow(): string {
  return new URLSearchParams(location.hash.replace(/^[^?]*/, "")).toString();
}

/** Anyone can send a link, so opening one runs at most one statement, and only one that reads. */
function mayRunUnasked(text: string, session: SqlSession): boolean {
  const statements = [...statementsOf(text, session)];
  return statements.length === 1 && isReadOnly(statements[0].sql);
}

export function useScript(): Script {
  const { user } = useSession();
  const zone = useZone();
  const params = useParams();
  const [dialect] = useChoice("dialect", DIALECTS);
  const [database] = useParam("database");
  const session = { dialect, database: database || undefined, timezone: zone.name };
  const [text, setText] = useState("");
  const [run, setRun] = useState<Run | null>(null);
  const running = useRef<AbortController>(null);
  const saving = useRef<ReturnType<typeof setTimeout>>(undefined);
  /** The address as this hook last wrote or read it. Any other comes from Back or from a link. */
  const known = useRef<string>(null);

  const write = (script: string, changes: Params = {}): void => {
    clearTimeout(saving.current);
    const now = new URLSearchParams(queryNow());
    const isKept = script.length <= ADDRESS_CHARACTERS_MAX && isSafeToKeep(script, dialect);
    const sql = isKept ? script : "";
    const isSame = sql === (now.get("sql") ?? "");
    if (known.current !== now.toString() || (isSame && Object.keys(changes).length === 0)) return;
    setParams(
      { sql, run: null, ...changes, ...(!isKept && { run: null }) },
      { replace: !now.has("run") },
    );
    known.current = queryNow();
  };

  const execute = async (script: string, part?: Span, prefix?: string): Promise<void> => {
    const sql = part ? script.slice(part.from, part.to) : script;
    if (running.current || statementsOf(sql, session).next().done) return;
    const own = new AbortController();
    running.current = own;
    write(script, { run: part || prefix ? null : 1 });
    saveHistory(
      user,
      withEntry(loadHistory(user), {
        sql: sql.trim(),
        dialect,
        database: session.database,
        ranAt: Date.now(),
      }),
    );
    const started = { text: script, from: part?.from ?? 0, startedAt: performance.now() };
    setRun(started);
    const outcome = await runScript(
      (one, state) => runStatement(client, one, state, own.signal),
      sql,
      session,
      prefix,
    );
    const mayHaveChanged = [...statementsOf(sql, session)].some((it) => !isReadOnly(it.sql));
    if (running.current !== own) {
      if (mayHaveChanged)
        toast("warn", "You left a statement while it ran. It may have taken effect.");
      return;
    }
    running.current = null;
    const ms = performance.now() - started.startedAt;
    setRun({
      ...started,
      end: { ms, isCancelled: own.signal.aborted && "error" in outcome, outcome },
    });
    const after = outcome.session;
    if (after.dialect !== dialect || after.database !== session.database) {
      setParams({ dialect: after.dialect, database: after.database }, { replace: true });
      known.current = queryNow();
    }
    if (outcome.changed.timezone) chooseZone(outcome.changed.timezone);
    if ("error" in outcome) checkSession(outcome.error);
    if (mayHaveChanged) void refresh();
  };

  const leave = (): void => {
    clearTimeout(saving.current);
    running.current?.abort();
    running.current = null;
  };
  const open = useEffectEvent((query: string) => {
    const last = known.current === null && query === "" && lastQueries.get(user);
    if (last) return go(`#/sql?${last}`, { replace: true });
    lastQueries.set(user, query);
    if (query === known.current) return;
    leave();
    known.current = query;
    const script = (params.get("sql") ?? "").replace(/\r\n?/g, "\n");
    setText(script);
    setRun(null);
    if (params.has("run") && mayRunUnasked(script, session)) void execute(script);
  });
  const query = params.toString();
  useEffect(() => open(query), [query]);
  const close = useEffectEvent(leave);
  useEffect(() => () => close(), []);

  return {
    text,
    session,
    run,
    edit(next) {
      setText(next);
      clearTimeout(saving.current);
      saving.current = setTimeout(write, SAVE_AFTER_MS, next);
    },
    save: (changes) => write(text, changes),
    start: (part, prefix) => void execute(text, part, prefix),
    cancel: () => running.current?.abort(),
  };
}
