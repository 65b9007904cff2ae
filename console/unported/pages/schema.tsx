import type { JSX } from "react";
import { useState } from "react";
import type { Headrace } from "../../../clients/typescript/index.ts";
import type { Model } from "../../../core/tablet.ts";
import { quoteName } from "../../../formats/sql/print.ts";
import { listDatabases, names, useSession } from "../api.ts";
import { href, useLoad, usePlace } from "../hooks.ts";
import { Card, Empty, Loaded, Page } from "../ui/layout.tsx";
import { Table } from "../ui/table.tsx";

const PAGE = 100;
const SAMPLE = "ORDER BY time DESC LIMIT 1000";

interface Within {
  readonly model: Model;
  readonly database: string;
}

/** One more than a page, which tells whether there is a next. */
async function itemsOf(client: Headrace, within: Within, offset: number): Promise<string[]> {
  const { model, database } = within;
  if (model === "tree")
    return names(client, model, `SHOW DEVICES ${database}.** LIMIT ${PAGE + 1} OFFSET ${offset}`);
  const tables = await names(client, model, `SHOW TABLES FROM ${quoteName(database)}`);
  return tables.slice(offset, offset + PAGE + 1);
}

function Links(props: {
  label: string;
  links: readonly { name: string; note?: string; href: string; isCurrent: boolean }[];
}): JSX.Element {
  if (props.links.length === 0) return <Empty>No {props.label.toLowerCase()} yet.</Empty>;
  return (
    <ul className="links" aria-label={props.label}>
      {props.links.map((link) => (
        <li key={link.href}>
          <a href={link.href} aria-current={link.isCurrent}>
            {link.name} <span className="muted">{link.note}</span>
          </a>
        </li>
      ))}
    </ul>
  );
}

function Columns({ model, database, item }: Within & { item: string }): JSX.Element {
  const { client } = useSession();
  const isTree = model === "tree";
  const target = isTree ? item : `${quoteName(database)}.${quoteName(item)}`;
  const load = useLoad(async () => {
    const sql = isTree ? `SHOW TIMESERIES ${target}.*` : `DESC ${target}`;
    const rows = (await client.sql(sql, { dialect: model })).rows.map((row) => row.map(String));
    return isTree ? rows.map((row) => [row[0].slice(item.length + 1), row[3], row[4]]) : rows;
  }, target);
  const query = href("sql", { dialect: model, sql: `SELECT * FROM ${target} ${SAMPLE}` });
  return (
    <Card
      title={item}
      actions={
        <a className="button" href={query}>
          Query
        </a>
      }
    >
      <Loaded load={load}>
        {(rows) => (
          <Table
            label="Columns"
            columns={[
              [isTree ? "Series" : "Column", (row) => row[0], "code"],
              ["Type", (row) => row[1]],
              [isTree ? "Encoding" : "Category", (row) => row[2]],
            ]}
            rows={rows}
            empty="No series."
            isGrid
          />
        )}
      </Loaded>
    </Card>
  );
}

function Database({ wanted, ...within }: Within & { wanted: string | null }): JSX.Element {
  const { client } = useSession();
  const [offset, setOffset] = useState(0);
  const load = useLoad(() => itemsOf(client, within, offset), String(offset));
  // Only a name that the service gave goes into a statement, never the address bar's.
  const item = load.data?.find((name) => name === wanted) ?? load.data?.[0];
  const label = within.model === "tree" ? "Devices" : "Tables";
  const turn = (text: string, by: number): JSX.Element => (
    <button type="button" onClick={() => setOffset(offset + by)}>
      {text}
    </button>
  );
  const paging = (
    <>
      {offset > 0 && turn("Previous", -PAGE)}
      {(load.data?.length ?? 0) > PAGE && turn("Next", PAGE)}
    </>
  );
  return (
    <>
      <Card title={label} actions={paging}>
        <Loaded load={load}>
          {(items) => (
            <Links
              label={label}
              links={items.slice(0, PAGE).map((name) => ({
                name,
                href: href("schema", { ...within, item: name }),
                isCurrent: name === item,
              }))}
            />
          )}
        </Loaded>
      </Card>
      {item !== undefined && <Columns {...within} item={item} />}
    </>
  );
}

export function Schema(): JSX.Element {
  const { client } = useSession();
  const { params } = usePlace();
  const load = useLoad(() => listDatabases(client));
  const current =
    load.data?.find(
      (it) => it.model === params.get("model") && it.name === params.get("database"),
    ) ?? load.data?.[0];
  return (
    <Page title="Schema" about="Databases, their devices or tables, and what those hold.">
      <Loaded load={load}>
        {(databases) => (
          <div className="browser">
            <Card title="Databases">
              <Links
                label="Databases"
                links={databases.map((it) => ({
                  name: it.name,
                  note: it.model,
                  href: href("schema", { model: it.model, database: it.name }),
                  isCurrent: it === current,
                }))}
              />
            </Card>
            {current && (
              <Database
                key={`${current.model} ${current.name}`}
                model={current.model}
                database={current.name}
                wanted={params.get("item")}
              />
            )}
          </div>
        )}
      </Loaded>
    </Page>
  );
}
