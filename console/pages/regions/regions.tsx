import type { JSX } from "react";
import { NEAR_LIMIT_SHARE } from "../../../core/load.ts";
import { listRegions } from "../../api/deployment.ts";
import { REFRESH_MS, useLoad } from "../../api/load.ts";
import { bytes, sum } from "../../format.ts";
import {
  byDatabase,
  databaseKey,
  databaseState,
  databaseTroubles,
  peakLoad,
  type RegionsOf,
} from "../../health.ts";
import { regionsLink } from "../../links.ts";
import { Meter, Name, stateColumn } from "../../ui/figures.tsx";
import { Card, Page } from "../../ui/layout.tsx";
import { type Column, List } from "../../ui/list.tsx";
import { Empty, Loaded } from "../../ui/states.tsx";

export function loadColumn<Row>(title: string, shareOf: (row: Row) => number): Column<Row> {
  const cell = (row: Row): JSX.Element => {
    const share = shareOf(row);
    const nearTone = share < 1 ? "warn" : "bad";
    return <Meter share={share} tone={share < NEAR_LIMIT_SHARE ? "good" : nearTone} />;
  };
  return { title, value: shareOf, cell, kind: "number" };
}

export function bytesColumn<Row>(title: string, sizeOf: (row: Row) => number): Column<Row> {
  return { title, value: sizeOf, cell: (row) => bytes(sizeOf(row)), kind: "number" };
}

const COLUMNS: Column<RegionsOf>[] = [
  {
    title: "Database",
    value: ({ name }) => name,
    cell: (it) => <Name href={regionsLink(it)} name={it.name} />,
  },
  { title: "Model", value: ({ model }) => model, isFacet: true },
  stateColumn(databaseState, databaseTroubles),
  { title: "Regions", value: ({ regions }) => regions.length, kind: "number" },
  loadColumn("Highest load", peakLoad),
  bytesColumn("Hot log", ({ regions }) => sum(regions, (it) => it.hotBytes)),
  bytesColumn("Files", ({ regions }) => sum(regions, (it) => it.fileBytes)),
];

export function Regions(): JSX.Element {
  const load = useLoad(["regions"], listRegions, { everyMs: REFRESH_MS });
  return (
    <Page
      title="Regions"
      about="A database spreads its devices over regions. One that is near its limit needs more."
    >
      <Card>
        <Loaded load={load}>
          {(regions) => (
            <List
              label="Databases"
              columns={COLUMNS}
              rows={byDatabase(regions)}
              keyOf={({ model, name }) => databaseKey(model, name)}
              empty={
                <Empty title="No regions to show">
                  A region comes to life at its first write. You see those of the databases that you
                  may use.
                </Empty>
              }
            />
          )}
        </Loaded>
      </Card>
    </Page>
  );
}
