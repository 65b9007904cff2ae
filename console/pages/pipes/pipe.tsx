import type { JSX } from "react";
import { go, href, useChoice, useParam } from "../../address.ts";
import { client, DIALECTS, get } from "../../api/client.ts";
import { type Pipe, pipeRoute, sinkOf } from "../../api/deployment.ts";
import { REFRESH_MS, useLoad } from "../../api/load.ts";
import { AttributeList } from "../../delivery/attributes.tsx";
import { type Owner, Parked } from "../../delivery/parked.tsx";
import { count, duration, some } from "../../format.ts";
import { pipeState, pipeTroubles } from "../../health.ts";
import { ConfirmButton, DialogButton } from "../../ui/dialog.tsx";
import { Facts, Figures, StateBadge, Troubles } from "../../ui/figures.tsx";
import { Card, Moment, Page, Tabs, Tag } from "../../ui/layout.tsx";
import { List } from "../../ui/list.tsx";
import { Empty, Loaded } from "../../ui/states.tsx";
import { Conflicts } from "./conflicts.tsx";
import { AlterPipe } from "./pipe-form.tsx";
import { StartStop } from "./start-stop.tsx";

const TABS = ["progress", "parked", "conflicts", "settings"] as const;

function ownerOf(pipe: Pipe): Owner {
  return {
    noun: "event",
    routeOf: (action) => pipeRoute(pipe, action),
    explanations: {
      pending: "It has yet to be sent.",
      done: "Cells that a later write had replaced were left out, if there were any.",
    },
    canDiscard: true,
  };
}

function Actions({ pipe }: { pipe: Pipe }): JSX.Element {
  const named = `the ${pipe.dialect} pipe ${pipe.name}`;
  const drop = async (): Promise<string> => {
    await client.request("DELETE", pipeRoute(pipe));
    go(href("/pipes"), { replace: true });
    return `Dropped ${named}.`;
  };
  return (
    <>
      <StartStop pipe={pipe} />
      <DialogButton label="Alter" title={`Alter ${named}`} isWide>
        <AlterPipe pipe={pipe} />
      </DialogButton>
      <ConfirmButton label="Drop" title={`Drop ${named}`} onConfirm={drop}>
        Its progress and its parked events go with it, and what it has not sent is never sent.
      </ConfirmButton>
    </>
  );
}

function Progress({ pipe }: { pipe: Pipe }): JSX.Element {
  const { remainingEvents, estimatedRemainingSeconds: seconds, parked } = pipe;
  const estimate = seconds === null ? "Unknown" : `About ${duration(seconds)}`;
  return (
    <>
      <Figures
        figures={[
          { label: "Events to send", value: count(remainingEvents) },
          { label: "Time to catch up", value: remainingEvents === 0 ? "Caught up" : estimate },
          { label: "Parked", value: count(parked), tone: parked > 0 && "warn" },
          { label: "Lost conflicts", value: count(pipe.supersededCells) },
        ]}
      />
      <Card title="Regions">
        <List
          label="Regions"
          columns={[
            { title: "Region", value: (it) => it.region, kind: "code" },
            { title: "To send", value: (it) => it.remainingEvents, kind: "number" },
            { title: "Parked", value: (it) => it.parked, kind: "number" },
            { title: "Lost conflicts", value: (it) => it.supersededCells ?? 0, kind: "number" },
            { title: "Error", value: (it) => it.lastError ?? "", kind: "prose" },
          ]}
          rows={pipe.regions}
          keyOf={({ region }) => region}
          empty={<Empty title="Nothing has been written to a database that it selects" />}
        />
      </Card>
    </>
  );
}

function Settings({ pipe }: { pipe: Pipe }): JSX.Element {
  return (
    <Card isPadded>
      <Facts
        facts={{
          Source: <AttributeList attributes={pipe.source} />,
          Processor: <AttributeList attributes={pipe.processor} />,
          Sink: <AttributeList attributes={pipe.sink} />,
          "Reads as": pipe.user,
          Created: <Moment at={pipe.creationTime} />,
        }}
      />
    </Card>
  );
}

export function PipePage(): JSX.Element {
  const [name] = useParam("name");
  const [dialect] = useChoice("dialect", DIALECTS);
  const [tab] = useChoice("tab", TABS);
  const load = useLoad(
    ["pipe", dialect, name],
    async (signal) => get<Pipe>(pipeRoute({ name, dialect }), signal),
    { everyMs: REFRESH_MS },
  );
  const shown = load.data;
  return (
    <Page
      title={name || "Pipe"}
      parent={{ title: "Pipes", href: href("/pipes") }}
      about={shown && `From ${some(shown.databases) || "no database yet"} to ${sinkOf(shown)}.`}
      badges={
        <>
          <Tag>{dialect} pipe</Tag>
          {shown && !load.isOutdated && <StateBadge state={pipeState(shown)} />}
        </>
      }
      actions={shown && !shown.consensus && <Actions key={pipeRoute(shown)} pipe={shown} />}
    >
      <Loaded load={load}>
        {(pipe) => (
          <>
            <Troubles troubles={pipeTroubles(pipe)} />
            <Tabs
              label="Parts of the pipe"
              param="tab"
              current={tab}
              tabs={[
                { id: "progress", title: "Progress" },
                { id: "parked", title: "Parked", count: pipe.parked },
                { id: "conflicts", title: "Conflicts" },
                { id: "settings", title: "Settings" },
              ]}
            />
            {tab === "progress" && <Progress pipe={pipe} />}
            {tab === "parked" && <Parked key={pipeRoute(pipe)} owner={ownerOf(pipe)} />}
            {tab === "conflicts" && <Conflicts pipe={pipe} />}
            {tab === "settings" && <Settings pipe={pipe} />}
          </>
        )}
      </Loaded>
    </Page>
  );
}
