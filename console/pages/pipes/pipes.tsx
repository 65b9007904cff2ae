import type { JSX } from "react";
import { listPipes, type Pipe, sinkOf } from "../../api/deployment.ts";
import { REFRESH_MS, useLoad } from "../../api/load.ts";
import { attributesText } from "../../delivery/attributes.tsx";
import { some } from "../../format.ts";
import { pipeState, pipeTroubles } from "../../health.ts";
import { pipeLink } from "../../links.ts";
import { DialogButton } from "../../ui/dialog.tsx";
import { Name, stateColumn } from "../../ui/figures.tsx";
import { Card, Page } from "../../ui/layout.tsx";
import { type Column, List } from "../../ui/list.tsx";
import { Empty, Loaded } from "../../ui/states.tsx";
import { NewPipe } from "./pipe-form.tsx";
import { StartStop } from "./start-stop.tsx";

const COLUMNS: Column<Pipe>[] = [
  {
    title: "Name",
    value: ({ name }) => name,
    cell: (it) => <Name href={pipeLink(it)} name={it.name} />,
  },
  { title: "Dialect", value: ({ dialect }) => dialect, isFacet: true },
  stateColumn(pipeState, pipeTroubles),
  { title: "From", value: ({ databases }) => some(databases, 2) },
  { title: "To", value: (pipe) => (pipe.consensus ? "a replica" : sinkOf(pipe)) },
  { title: "To send", value: (it) => it.remainingEvents, kind: "number" },
  { title: "Parked", value: (it) => it.parked, kind: "number" },
  { title: "Lost conflicts", value: (it) => it.supersededCells, kind: "number" },
  { title: "Actions", cell: (pipe) => <StartStop pipe={pipe} />, kind: "actions" },
];

export function Pipes(): JSX.Element {
  const load = useLoad(["pipes"], listPipes, { everyMs: REFRESH_MS });
  return (
    <Page
      title="Pipes"
      about="A pipe sends existing data, and then each write, to another system."
      actions={
        <DialogButton kind="primary" icon="plus" label="New pipe" title="New pipe" isWide>
          <NewPipe />
        </DialogButton>
      }
    >
      <Card>
        <Loaded load={load}>
          {(pipes) => (
            <List
              label="Pipes"
              columns={COLUMNS}
              // By name and never by state, so that no row moves from under a click.
              rows={pipes}
              keyOf={({ dialect, name }) => `${dialect} ${name}`}
              textOf={(it) =>
                [
                  attributesText(it.source),
                  attributesText(it.sink),
                  it.lastError,
                  ...it.databases,
                ].join(" ")
              }
              empty={
                <Empty title="No pipes yet">
                  Make one to feed a webhook, a bucket, IoTDB or another Headrace.
                </Empty>
              }
            />
          )}
        </Loaded>
      </Card>
    </Page>
  );
}
