import type { JSX } from "react";
import type { Model } from "../../core/tablet.ts";
import { quoteString } from "../../formats/sql/print.ts";
import { href } from "../address.ts";
import { client, path } from "../api/client.ts";
import { type Discoveries, type Follower, readDiscoveries } from "../api/deployment.ts";
import { REFRESH_MS, useLoad } from "../api/load.ts";
import { plural, some } from "../format.ts";
import { followerTroubles } from "../health.ts";
import { pipeLink } from "../links.ts";
import { ConfirmButton, DialogButton } from "../ui/dialog.tsx";
import { Name, stateColumn } from "../ui/figures.tsx";
import { Field, Form, type Submit } from "../ui/forms.tsx";
import { Card, Moment, Page } from "../ui/layout.tsx";
import { type Column, List } from "../ui/list.tsx";
import { Empty, Failed, Loaded } from "../ui/states.tsx";

const NAMES_SHOWN = 5;

interface Listed {
  readonly id: string;
  readonly name: string;
}

function rowRoute({ id, name }: Listed): string {
  return path`/v1/discovery/${id}/tables/${name}`;
}

/** Opens the editor with a topic that follows the list. */
function followLink({ id, name }: Listed): string {
  const dialect: Model = name.startsWith("root.") ? "tree" : "table";
  const sql = `CREATE TOPIC ${quoteString(id.trim())} WITH (
  'table.discoverer.type' = 'jdbc',
  'table.discoverer.jdbc.url' = 'jdbc:d1:METADATA',
  'table.discoverer.jdbc.table-name' = 'cdc_subscriptions',
  'table.discoverer.jdbc.subscribe-id' = ${quoteString(id)}
)`;
  return href("/sql", { dialect, sql });
}

function AddName(): JSX.Element {
  const add: Submit = async (field) => {
    const row = { id: field("id").trim(), name: field("name").trim() };
    await client.request("PUT", rowRoute(row));
    return `The list ${row.id} has ${row.name}.`;
  };
  return (
    <Form verb="Add" onSubmit={add}>
      <Field label="List" name="id" hint="Its subscribe id. A new id makes a new list." />
      <Field
        label="Table or path pattern"
        name="name"
        hint="Such as farm.pumps or root.farm.*.rpm"
      />
    </Form>
  );
}

function Actions(row: Listed): JSX.Element {
  const remove = async (): Promise<string> => {
    await client.request("DELETE", rowRoute(row));
    return `Removed ${row.name} from ${row.id}.`;
  };
  return (
    <>
      <a className="button" href={followLink(row)}>
        Follow the list
      </a>
      <ConfirmButton label="Remove" title={`Remove ${row.name} from ${row.id}`} onConfirm={remove}>
        The topics and pipes that follow this list stop taking its data.
      </ConfirmButton>
    </>
  );
}

const LIST_COLUMNS: Column<Listed>[] = [
  // Spaces around an id would not show.
  { title: "List", value: ({ id }) => (id === id.trim() ? id : JSON.stringify(id)), isFacet: true },
  { title: "Name", value: ({ name }) => name, kind: "code" },
  { title: "Actions", cell: (row) => <Actions {...row} />, kind: "actions" },
];

const FOLLOWER_COLUMNS: Column<Follower>[] = [
  {
    title: "Follower",
    value: ({ owner }) => owner.name,
    cell: ({ owner }) => (
      <Name
        href={
          owner.kind === "pipe" ? pipeLink(owner, "settings") : href("/topics", { q: owner.name })
        }
        name={owner.name}
        tag={`${owner.dialect} ${owner.kind}`}
      />
    ),
  },
  stateColumn((it) => followerTroubles(it)[0]?.state ?? "Healthy", followerTroubles),
  {
    title: "Follows",
    value: ({ names }) => names.length,
    cell: ({ names, malformed }) => (
      <>
        {plural(names.length, "name")}
        <small>{some(names, NAMES_SHOWN)}</small>
        {malformed.slice(0, NAMES_SHOWN).map(({ name, reason }) => (
          <small key={name} className="warn toned">
            Not {name}: {reason}
          </small>
        ))}
      </>
    ),
  },
  {
    title: "Last read",
    value: (it) => it.lastSuccessAt,
    cell: (it) => <Moment at={it.lastSuccessAt} />,
  },
];

function Explanation(): JSX.Element {
  return (
    <Card isPadded>
      <ol className="explanation">
        <li>
          <strong>Keep a list</strong>
          It names tables or path patterns. Keep it here, or in your own PostgreSQL, MySQL or web
          service.
        </li>
        <li>
          <strong>Have a topic or pipe follow it</strong>
          Its <code>table.discoverer</code> attributes say where the list is. "Follow the list"
          writes them for you.
        </li>
        <li>
          <strong>Change the list at any time</strong>A new name brings its existing data and then
          its writes, and a removed one stops. While the list cannot be read, the last good one
          holds.
        </li>
      </ol>
    </Card>
  );
}

function Lists({ found, reload }: { found: Discoveries; reload: () => void }): JSX.Element {
  if (found.metadataError)
    return <Failed error={new Error(found.metadataError)} onRetry={reload} />;
  return (
    <List
      id="lists"
      label="Listed names"
      columns={LIST_COLUMNS}
      rows={found.subscribeIds.flatMap((it) =>
        it.tables.map((name) => ({ id: it.subscribeId, name })),
      )}
      keyOf={(row) => JSON.stringify(row)}
      empty={<Empty title="No lists yet">Adding a name makes one.</Empty>}
    />
  );
}

export function Discovery(): JSX.Element {
  const load = useLoad(["discovery"], readDiscoveries, { everyMs: REFRESH_MS });
  return (
    <Page
      title="Discovery"
      about="Change what a running topic or pipe takes by editing a list, with no ALTER."
      actions={
        <DialogButton kind="primary" icon="plus" label="Add a name" title="Add a name to a list">
          <AddName />
        </DialogButton>
      }
    >
      <Explanation />
      <Loaded load={load}>
        {(found) => (
          <>
            <Card title="Followers">
              <List
                id="followers"
                label="Followers"
                columns={FOLLOWER_COLUMNS}
                rows={found.discoveries}
                keyOf={({ owner }) => JSON.stringify(owner)}
                textOf={({ names, lastError }) => [lastError, ...names].join(" ")}
                empty={<Empty title="No topic or pipe follows a list yet" />}
              />
            </Card>
            <Card title="Lists kept here">
              <Lists found={found} reload={load.reload} />
            </Card>
          </>
        )}
      </Loaded>
    </Page>
  );
}
