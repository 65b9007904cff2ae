import type { JSX } from "react";
import { href, useChoice, useParam } from "../../address.ts";
import { DIALECTS } from "../../api/client.ts";
import { listRegions, type Region } from "../../api/deployment.ts";
import { REFRESH_MS, useLoad } from "../../api/load.ts";
import { count } from "../../format.ts";
import { databaseState, databaseTroubles } from "../../health.ts";
import { pipeLink, subscriptionLink } from "../../links.ts";
import { DialogButton } from "../../ui/dialog.tsx";
import { Name, StateBadge, Troubles } from "../../ui/figures.tsx";
import { Card, Page, Tag } from "../../ui/layout.tsx";
import { type Column, List } from "../../ui/list.tsx";
import { Empty, Loaded } from "../../ui/states.tsx";
import { AddRegions, Growth } from "./growth.tsx";
import { bytesColumn, loadColumn } from "./regions.tsx";

/** The reader that is furthest behind, and so keeps the most log. */
function Slowest({ heldBy, lastIndex }: Region): JSX.Element | null {
  const [it] = heldBy.filter(({ index }) => index < lastIndex).sort((a, b) => a.index - b.index);
  if (!it) return null;
  return (
    <>
      {it.kind === "pipe" ? (
        <Name href={pipeLink(it)} name={it.name} tag={`${it.dialect} pipe`} />
      ) : (
        <Name href={subscriptionLink(it)} name={it.group} tag="group" />
      )}
      <small>
        at entry {count(it.index)} of {count(lastIndex)}
      </small>
    </>
  );
}

const COLUMNS: Column<Region>[] = [
  {
    title: "Region",
    value: ({ region }) => region,
    cell: ({ region, dropped, lastError }) => (
      <>
        <code>{region}</code> {dropped && <Tag>dropped</Tag>}
        {lastError && <small className="bad toned">{lastError}</small>}
      </>
    ),
  },
  loadColumn("Load", ({ load }) => load.share),
  { title: "Requests/s", value: ({ load }) => load.requestsPerSecond, kind: "number" },
  bytesColumn("Logged/s", ({ load }) => load.logBytesPerSecond),
  bytesColumn("Storage", ({ load }) => load.sqliteBytes),
  bytesColumn("Files", (it) => it.fileBytes),
  { title: "Log kept for", cell: (region) => <Slowest {...region} /> },
];

export function DatabaseRegions(): JSX.Element {
  const [model] = useChoice("model", DIALECTS);
  const [name] = useParam("database");
  const load = useLoad(["regions"], listRegions, { everyMs: REFRESH_MS });
  const regions = load.data?.filter((it) => it.model === model && it.database === name) ?? [];
  const database = { model, name, regions };
  const isLive = regions.some(({ dropped }) => !dropped);
  return (
    <Page
      title={name || "Database"}
      parent={{ title: "Regions", href: href("/regions") }}
      about="A region's load is its share of the nearest of three limits: requests, bytes logged and storage. Rates are of the last minute."
      badges={
        <>
          <Tag>{model} database</Tag>
          {regions.length > 0 && !load.isOutdated && <StateBadge state={databaseState(database)} />}
        </>
      }
      actions={
        isLive && (
          <>
            <a className="button" href={href("/explore", { model, database: name })}>
              Explore its data
            </a>
            <DialogButton
              kind="primary"
              icon="plus"
              label="Add regions"
              title={`Add regions to ${name}`}
            >
              <AddRegions database={database} />
            </DialogButton>
          </>
        )
      }
    >
      <Loaded load={load}>
        {() => (
          <>
            <Troubles troubles={databaseTroubles(database)} />
            <Growth database={database} />
            <Card>
              <List
                label="Regions"
                columns={COLUMNS}
                rows={regions}
                keyOf={({ region }) => region}
                empty={
                  <Empty title="No regions to show">
                    Nothing has been written to a database of this name that you may see.
                  </Empty>
                }
              />
            </Card>
          </>
        )}
      </Loaded>
    </Page>
  );
}
