import type { JSX } from "react";
import { useMemo, useState } from "react";
import type { Cell, SqlResult } from "../../../clients/typescript/index.ts";
import type { Model } from "../../../core/tablet.ts";
import { DIALECTS, useSession } from "../api.ts";
import { cellText, plural } from "../format.ts";
import { usePlace } from "../hooks.ts";
import { seriesOf } from "../series.ts";
import { Chart } from "../ui/chart.tsx";
import { Field, Form, Select, type Submit } from "../ui/forms.tsx";
import { Card, Empty, Page } from "../ui/layout.tsx";
import { type Column, Table } from "../ui/table.tsx";

const COLUMNS_SHOWN = 100;
/** The page holds the whole result. */
const ROWS_MAX = 200_000;

function Result({ result, ms }: { result: SqlResult; ms: number }): JSX.Element {
  const { precision } = useSession();
  const chart = useMemo(() => seriesOf(result, precision), [result]);
  if (result.columns.length === 0) return <Empty>Done in {ms} ms.</Empty>;
  const columns = result.columns
    .slice(0, COLUMNS_SHOWN)
    .map(
      ({ name, type }, at): Column<Cell[]> => [
        name,
        (row) =>
          row[at] === null ? (
            <span className="muted">null</span>
          ) : (
            cellText(row[at], type, precision)
          ),
        /INT|FLOAT|DOUBLE/.test(type) ? "number" : "code",
      ],
    );
  const hidden = result.columns.length - columns.length;
  return (
    <>
      {chart && (
        <Card
          title={chart.isPartial ? `Chart of the first ${chart.series.length} series` : "Chart"}
        >
          <Chart label="The result over time" data={chart} height={240} />
        </Card>
      )}
      <Card
        title={`${plural(result.rows.length, "row")} in ${ms} ms`}
        actions={hidden > 0 && `${plural(hidden, "column")} not shown`}
      >
        <Table label="Result" columns={columns} rows={result.rows} empty="No rows." isGrid />
      </Card>
    </>
  );
}

export function Sql(): JSX.Element {
  const { client } = useSession();
  // A link may fill the editor, but only a person runs it.
  const { params } = usePlace();
  const [dialect, setDialect] = useState<Model>(
    params.get("dialect") === "table" ? "table" : "tree",
  );
  const [outcome, setOutcome] = useState<{ result: SqlResult; ms: number }>();
  const run: Submit = async (field) => {
    setOutcome(undefined);
    const startedAt = performance.now();
    const database = field("database") || undefined;
    const result = await client.sql(field("sql"), {
      dialect,
      database,
      timezone: "UTC",
      rowLimit: ROWS_MAX,
    });
    setOutcome({ result, ms: Math.round(performance.now() - startedAt) });
  };
  const runOnShortcut = (event: React.KeyboardEvent): void => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey))
      (event.currentTarget as HTMLTextAreaElement).form?.requestSubmit();
  };
  return (
    <Page title="SQL" about="One statement at a time. Ctrl+Enter runs it. Times are in UTC.">
      <div className="card editor">
        <Form verb="Run" onSubmit={run}>
          <div className="row">
            <Select label="Dialect" value={dialect} options={DIALECTS} onChange={setDialect} />
            {dialect === "table" && <Field label="Database" name="database" optional />}
          </div>
          <textarea
            aria-label="Statement"
            name="sql"
            rows={4}
            required
            spellCheck={false}
            autoCapitalize="off"
            defaultValue={params.get("sql") ?? "SHOW DATABASES"}
            onKeyDown={runOnShortcut}
          />
        </Form>
      </div>
      {outcome && <Result {...outcome} />}
    </Page>
  );
}
