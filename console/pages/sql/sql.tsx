import { type JSX, useMemo, useRef } from "react";
import { statementsOf } from "../../../formats/sql/script.ts";
import { client, DIALECTS } from "../../api/client.ts";
import { useDatabases } from "../../api/databases.ts";
import { queryClient } from "../../api/load.ts";
import { Button } from "../../ui/button.tsx";
import { DialogButton } from "../../ui/dialog.tsx";
import { Select } from "../../ui/forms.tsx";
import { Card, Page } from "../../ui/layout.tsx";
import { completionsAt } from "./completion.ts";
import { Editor, type EditorHandle } from "./editor.tsx";
import { HistoryList } from "./history-list.tsx";
import { faultOf, Outcome } from "./outcome.tsx";
import { type Ask, askerOf, type Span } from "./run.ts";
import { useScript } from "./use-script.ts";

/** Others' changes to the schema are offered after this long, and this tab's at once. */
const SCHEMA_KEPT_MS = 30_000;

const askSchema: Ask = (dialect, sql) =>
  queryClient.fetchQuery({
    queryKey: ["completion", dialect, sql],
    queryFn: () => askerOf(client)(dialect, sql),
    staleTime: SCHEMA_KEPT_MS,
  });

export function Sql(): JSX.Element {
  const script = useScript();
  const { text, session, run } = script;
  const { dialect, database = "" } = session;
  const editor = useRef<EditorHandle>(null);
  const databases = (useDatabases().data ?? []).flatMap((it) =>
    it.model === "table" ? it.name : [],
  );
  const isRunning = run !== null && !run.end;
  const isUnedited = run?.text === text;
  const fault = useMemo(() => (run && isUnedited ? faultOf(run) : null), [run, isUnedited]);

  const selected = (): Span | undefined => {
    const span = editor.current?.selection();
    return span && span.from < span.to ? span : undefined;
  };
  /** The selection, or else the statement at the cursor. */
  const explain = (prefix: string): void => {
    const cursor = editor.current?.selection().from ?? 0;
    const all = [...statementsOf(text, session)];
    const at = all.findLast(({ start }) => start <= cursor) ?? all.at(0);
    if (at) script.start(selected() ?? { from: at.start, to: at.start + at.sql.length }, prefix);
  };
  const pickers = (
    <>
      <Select
        isInline
        label="Dialect"
        value={dialect}
        options={DIALECTS}
        onChange={(to) => script.save({ dialect: to })}
      />
      {dialect === "table" && (
        <Select
          isInline
          label="Database"
          value={database}
          options={[
            { value: "", title: "None" },
            ...new Set([...databases, database].filter(Boolean)),
          ]}
          onChange={(to) => script.save({ database: to })}
        />
      )}
    </>
  );
  return (
    <Page title="SQL" actions={pickers}>
      <Card>
        <Editor
          ref={editor}
          {...{ text, dialect, fault }}
          complete={(all, cursor) => completionsAt(askSchema, all, cursor, session)}
          onChange={script.edit}
          onRun={() => script.start(selected())}
          onBlur={() => script.save()}
        />
        <div className="toolbar">
          <Button
            kind="primary"
            icon="play"
            isBusy={isRunning}
            onClick={({ detail }) => detail <= 1 && script.start(selected())}
          >
            Run
          </Button>
          <Button aria-disabled={!isRunning} onClick={script.cancel}>
            Cancel
          </Button>
          <Button onClick={() => explain("EXPLAIN ")}>Explain</Button>
          <Button
            title="Runs the query, and tells what each step did"
            onClick={() => explain("EXPLAIN ANALYZE ")}
          >
            Analyze
          </Button>
          <DialogButton icon="clock" label="History" title="History" isWide>
            <HistoryList />
          </DialogButton>
          <small className="shortcuts">
            Ctrl+Enter runs the selection, or all. Ctrl+Space completes.
          </small>
        </div>
      </Card>
      {run && (
        <Outcome
          key={run.startedAt}
          run={run}
          onShow={isUnedited ? ({ from }) => editor.current?.select({ from, to: from }) : undefined}
        />
      )}
    </Page>
  );
}
