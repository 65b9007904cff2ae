import { type JSX, useEffect, useMemo, useState } from "react";
import { HeadraceError } from "../../../clients/typescript/index.ts";
import { isReadOnly } from "../../../clients/typescript/sql.ts";
import { messageOf } from "../../../core/errors.ts";
import type { TimeRange } from "../../../core/time.ts";
import { positionOf } from "../../../formats/sql/scanner.ts";
import { extentOf, linesOf } from "../../chart/lines.ts";
import { widened } from "../../chart/range.ts";
import { TimeChart } from "../../chart/time-chart.tsx";
import { ZoomButtons } from "../../chart/zoom-buttons.tsx";
import { count, plural } from "../../format.ts";
import { downloadCsv } from "../../result/download.ts";
import { ResultGrid } from "../../result/grid.tsx";
import { Button } from "../../ui/button.tsx";
import { Card, Notice } from "../../ui/layout.tsx";
import { Empty } from "../../ui/states.tsx";
import { useZone } from "../../zone.ts";
import type { Reply, Span } from "./run.ts";
import { namesSecret } from "./secrets.ts";
import type { Run } from "./use-script.ts";

export type Fault = Span & { readonly message: string };

function took(ms: number): string {
  return ms < 1000 ? `${Math.round(ms)} ms` : `${(ms / 1000).toFixed(1)} s`;
}

/** The service counts lines within one statement, and speaks to programs of a key in a request. */
function causeOf(error: unknown): string {
  return messageOf(error)
    .replace(/^Line \d+, column \d+: /, "")
    .replace('set "database" in the request', "choose one above");
}

/** Where the run's error is in the text that the editor held. */
export function faultOf({ from, end }: Run): Fault | null {
  if (!end || !("error" in end.outcome) || !end.outcome.span) return null;
  const { span, error } = end.outcome;
  return { from: from + span.from, to: from + span.to, message: causeOf(error) };
}

function Running({ since }: { since: number }): JSX.Element {
  const [seconds, setSeconds] = useState(0);
  useEffect(() => {
    const timer = setInterval(
      () => setSeconds(Math.round((performance.now() - since) / 1000)),
      1000,
    );
    return () => clearInterval(timer);
  }, [since]);
  return (
    <Card>
      <div className="state">
        <span className="spinner" />
        <span role="status">Running…</span>
        {seconds > 0 && `${seconds} s`}
      </div>
    </Card>
  );
}

function ResultChart({ reply }: { reply: Reply }): JSX.Element | null {
  const { clock } = useZone();
  const { lines, count: total, undrawn } = useMemo(() => linesOf(reply, reply.tags), [reply]);
  const [zoom, setZoom] = useState<TimeRange | null>(null);
  const extent = extentOf(lines);
  if (!extent) return null;
  const range = zoom ?? widened(extent, clock);
  const omitted = reply.tags?.omitted ?? [];
  const advice =
    omitted.length > 0
      ? `Select ${omitted.join(" and ")} too, for a line for each device.`
      : "Select their tags too.";
  const notes = [
    total > lines.length &&
      `Only the first ${lines.length} of ${count(total)} lines are drawn. Narrow the query to see the others.`,
    lines.some(({ isScattered }) => isScattered)
      ? `Rows of several devices cannot be told apart, so no line joins them. ${advice}`
      : omitted.length > 0 && `A line may mix several devices. ${advice}`,
    undrawn > 0 && `Not drawn: ${plural(undrawn, "NaN or infinite value")}.`,
  ].filter(Boolean);
  const actions = (
    <>
      <Button kind="quiet" aria-disabled={!zoom} onClick={() => setZoom(null)}>
        Show all
      </Button>
      <ZoomButtons range={range} onChange={setZoom} />
    </>
  );
  return (
    <Card title="Chart" actions={actions}>
      {notes.length > 0 && <Notice tone="warn">{notes.join(" ")}</Notice>}
      <TimeChart
        label="The result over time"
        lines={lines}
        range={range}
        clock={clock}
        height={220}
        onZoom={setZoom}
      />
    </Card>
  );
}

function Rows({ reply, ms, isPlan }: { reply: Reply; ms: number; isPlan: boolean }): JSX.Element {
  const { clock } = useZone();
  const { rows, cut } = reply;
  if (isPlan) {
    return (
      <Card title={<span role="status">Plan, in {took(ms)}</span>} isPadded>
        <pre className="plan">{rows.join("\n")}</pre>
      </Card>
    );
  }
  const counted = `${cut ? "The first " : ""}${plural(rows.length, "row")}`;
  const download = (
    <Button
      icon="download"
      onClick={() => downloadCsv(cut ? `first-${rows.length}-rows` : "result", reply, clock)}
    >
      Download CSV
    </Button>
  );
  return (
    <>
      {cut && (
        <Notice tone="warn">
          <strong>The result is cut after {plural(rows.length, "row")}.</strong> The chart and the
          download have only these. Narrow the query, page with LIMIT and OFFSET, or use{" "}
          <code>headrace export</code>.
        </Notice>
      )}
      <ResultChart reply={reply} />
      <Card
        title={
          <span role="status">
            {counted} in {took(ms)}
          </span>
        }
        actions={rows.length > 0 && download}
      >
        {rows.length > 0 ? (
          <ResultGrid label="Result" result={reply} clock={clock} />
        ) : (
          <Empty title="No rows" />
        )}
      </Card>
    </>
  );
}

/** `onShow` is given while the editor still holds the text that ran. */
export function Outcome({ run, onShow }: { run: Run; onShow?: (span: Span) => void }): JSX.Element {
  if (!run.end) return <Running since={run.startedAt} />;
  const { ms, isCancelled, outcome } = run.end;
  const { succeeded, statement, warnings } = outcome;
  const notices = [
    ...new Set(warnings),
    ...(namesSecret(run.text)
      ? ["This text may hold a secret, so neither the history nor the address keeps it."]
      : []),
  ].map((text) => (
    <Notice key={text} tone={warnings.includes(text) ? "warn" : "idle"}>
      {text}
    </Notice>
  ));
  if ("reply" in outcome) {
    const { reply, changed } = outcome;
    const done = [
      succeeded > 1 ? `${succeeded} statements ran in ${took(ms)}.` : `Done in ${took(ms)}.`,
      changed.database && `The database is now ${changed.database}.`,
      changed.timezone && `Times are now in ${changed.timezone}.`,
    ];
    const hasRows = reply.columns.length > 0 || isReadOnly(statement);
    return (
      <>
        {(!hasRows || succeeded > 1) && (
          <Notice tone="good">{done.filter(Boolean).join(" ")}</Notice>
        )}
        {notices}
        {hasRows && <Rows reply={reply} ms={ms} isPlan={/^explain\b/i.test(statement)} />}
      </>
    );
  }
  const { error } = outcome;
  const fault = faultOf(run);
  const place = fault && positionOf(run.text, fault.from);
  const isRefused =
    error instanceof HeadraceError && !error.retryable && error.code !== "BAD_REPLY";
  const show = fault && onShow && <Button onClick={() => onShow(fault)}>Go there</Button>;
  return (
    <>
      <Notice tone={isCancelled ? "warn" : "bad"} action={show}>
        {place && (
          <strong>
            Line {place.line}, column {place.column}:{" "}
          </strong>
        )}
        {isCancelled ? `Cancelled after ${took(ms)}.` : causeOf(error)}
        {!isRefused &&
          !isReadOnly(statement) &&
          " The statement may have taken effect, wholly or in part."}
        {succeeded > 0 && ` ${plural(succeeded, "statement")} before it succeeded.`}
      </Notice>
      {notices}
    </>
  );
}
