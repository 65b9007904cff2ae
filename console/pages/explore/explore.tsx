import { type JSX, useEffect, useMemo } from "react";
import type { ColumnSchema } from "../../../core/tablet.ts";
import { href, type Params, setParams, useParams } from "../../address.ts";
import { client } from "../../api/client.ts";
import { type Database, useDatabases } from "../../api/databases.ts";
import { useLoad } from "../../api/load.ts";
import { useSession } from "../../api/session.ts";
import { Select } from "../../ui/forms.tsx";
import { Card, Page } from "../../ui/layout.tsx";
import { Empty, Forbidden, Loaded } from "../../ui/states.tsx";
import { askerOf } from "../sql/run.ts";
import { Devices } from "./browser.tsx";
import { DeviceView } from "./device-view.tsx";
import { NO_SELECTION, selectionOf } from "./selection.ts";
import type { Source } from "./source.ts";
import { listColumns, listTables, type TableEntry, tableSource } from "./table-source.ts";
import { treeSource } from "./tree-source.ts";

/** Writes a first choice into the address, so that it always names what is shown. */
function useFirstChoice(changes: Params | undefined): void {
  const json = JSON.stringify(changes);
  useEffect(() => {
    if (json) setParams(JSON.parse(json), { replace: true });
  }, [json]);
}

function Browser({ source }: { source: Source }): JSX.Element {
  const params = useParams();
  const selection = useMemo(() => selectionOf(params), [params]);
  return (
    <div className="explore">
      <Devices source={source} chosen={selection.devices} />
      {selection.devices.length > 0 && <DeviceView source={source} selection={selection} />}
    </div>
  );
}

function TreeBrowser({ database }: { database: string }): JSX.Element {
  const { user } = useSession();
  return <Browser source={useMemo(() => treeSource(database, user), [database, user])} />;
}

function TableBrowser(props: {
  database: string;
  table: TableEntry;
  columns: ColumnSchema[];
}): JSX.Element {
  const { database, table, columns } = props;
  return (
    <Browser
      source={useMemo(() => tableSource(database, table, columns), [database, table, columns])}
    />
  );
}

function Table({ database, table }: { database: string; table: TableEntry }): JSX.Element {
  const load = useLoad(["columns", database, table.name], (signal) =>
    listColumns(askerOf(client, signal), database, table.name),
  );
  return (
    <Loaded load={load}>{(columns) => <TableBrowser {...{ database, table, columns }} />}</Loaded>
  );
}

function Missing({ what, name }: { what: string; name: string | null }): JSX.Element | null {
  if (name === null) return null;
  return (
    <Card>
      <Empty title={`There is no ${what} "${name}" that you may see`}>Choose another above.</Empty>
    </Card>
  );
}

export function Explore(): JSX.Element {
  const { system } = useSession();
  const params = useParams();
  const [wanted, wantedTable] = [params.get("database"), params.get("table")];
  const databases = useDatabases();
  // Only the tree's names have a dot, so a name alone tells the model.
  const database = databases.data?.find(({ name }) => name === wanted);
  const tables = useLoad(
    ["tables", wanted],
    (signal) => listTables(askerOf(client, signal), wanted as string),
    { enabled: database?.model === "table" },
  );
  const table = tables.data?.find(({ name }) => name === wantedTable);
  const [firstDatabase, firstTable] = [databases.data?.[0], tables.data?.[0]];
  useFirstChoice(wanted === null && firstDatabase ? { database: firstDatabase.name } : undefined);
  useFirstChoice(wantedTable === null && firstTable ? { table: firstTable.name } : undefined);

  const picker = (
    label: string,
    all: readonly { name: string }[],
    value: string | undefined,
    reset: Params,
  ): JSX.Element => (
    <Select
      isInline
      label={label}
      value={value ?? ""}
      options={[
        ...(value === undefined ? [{ value: "", title: "Choose" }] : []),
        ...all.map(({ name }) => name),
      ]}
      onChange={(name) => setParams({ ...NO_SELECTION, ...reset, [label.toLowerCase()]: name })}
    />
  );
  const pickers = (
    <>
      {firstDatabase &&
        picker("Database", databases.data ?? [], database?.name, { table: null, model: null })}
      {firstTable && picker("Table", tables.data ?? [], table?.name, {})}
    </>
  );
  const nothing = (what: string, seesAll = true): JSX.Element => (
    <Card>
      {seesAll ? (
        <Empty title={`No ${what}s yet`}>
          <a href={href("/add-data")}>Add data</a>
        </Empty>
      ) : (
        <Forbidden>There is no {what} here on which you have a privilege.</Forbidden>
      )}
    </Card>
  );
  const inside = ({ model, name }: Database): JSX.Element =>
    model === "tree" ? (
      <TreeBrowser key={name} database={name} />
    ) : (
      <Loaded load={tables} empty={nothing("table")}>
        {() =>
          table ? (
            <Table key={`${name}.${table.name}`} database={name} table={table} />
          ) : (
            <Missing what="table" name={wantedTable} />
          )
        }
      </Loaded>
    );
  return (
    <Page title="Explore" actions={pickers}>
      <Loaded load={databases} empty={nothing("database", system)}>
        {() => (database ? inside(database) : <Missing what="database" name={wanted} />)}
      </Loaded>
    </Page>
  );
}
