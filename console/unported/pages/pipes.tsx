import type { JSX } from "react";
import { useState } from "react";
import { DIALECTS, list, type Pipe, pipePath, useSession } from "../api.ts";
import { pipeHealth } from "../health.ts";
import { REFRESH_MS, useAction, useLoad } from "../hooks.ts";
import { ConfirmButton, DialogButton } from "../ui/forms.tsx";
import { Alert, AttributeList, Badge, Card, Loaded, Page, Warning } from "../ui/layout.tsx";
import { Parked } from "../ui/messages.tsx";
import { type Column, Table } from "../ui/table.tsx";
import { AlterPipe, type Changed, NewPipe } from "./pipe-form.tsx";

const TITLES = { tree: "Tree dialect", table: "Table dialect" };

const COLUMNS: Column<Pipe>[] = [
  ["Name", ({ name }) => <strong>{name}</strong>],
  [
    "State",
    (pipe) => (
      <>
        <Badge {...pipeHealth(pipe)} />
        {pipe.lastError && <p className="bad-text">{pipe.lastError}</p>}
      </>
    ),
  ],
  ["Source", ({ source }) => <AttributeList attributes={source} />],
  ["Sink", ({ processor, sink }) => <AttributeList attributes={{ ...processor, ...sink }} />],
  ["Lag", (pipe) => pipe.remainingEvents.toLocaleString(), "number"],
];

export function Pipes(): JSX.Element {
  const { client } = useSession();
  const load = useLoad(() => list<Pipe>(client, "pipes"), "", REFRESH_MS);
  const action = useAction();
  const [warnings, setWarnings] = useState("");
  const finish =
    (close: () => void) =>
    (reply: Changed): void => {
      setWarnings(reply.warnings?.join(" ") ?? "");
      close();
    };

  const actions = (pipe: Pipe): JSX.Element => {
    const verb = pipe.state === "RUNNING" ? "Stop" : "Start";
    const toggle = (): Promise<void> =>
      client.request("POST", pipePath(pipe, `/${verb.toLowerCase()}`)).then(load.reload);
    return (
      <>
        <button type="button" onClick={() => action.run(toggle)}>
          {verb}
        </button>
        <DialogButton label="Alter" title={`Alter pipe ${pipe.name}`} onClosed={load.reload}>
          {(close) => <AlterPipe pipe={pipe} onDone={finish(close)} />}
        </DialogButton>
        <DialogButton
          label={`Parked (${pipe.parked})`}
          title={`Parked by ${pipe.name}`}
          onClosed={load.reload}
        >
          {() => <Parked pathOf={(rest) => pipePath(pipe, rest)} canDiscard />}
        </DialogButton>
        <ConfirmButton
          label="Drop"
          title={`Drop pipe ${pipe.name}`}
          onConfirm={() => client.request("DELETE", pipePath(pipe))}
          onClosed={load.reload}
        >
          Its progress and its parked events go with it, and what it has not sent is never sent.
        </ConfirmButton>
      </>
    );
  };

  const create = (
    <DialogButton label="New pipe" title="New pipe" isPrimary onClosed={load.reload}>
      {(close) => <NewPipe onDone={finish(close)} />}
    </DialogButton>
  );
  return (
    <Page
      title="Pipes"
      about="A pipe sends existing data, then each write, to a sink."
      actions={create}
    >
      <Alert error={action.error} />
      <Warning text={warnings} />
      <Loaded load={load}>
        {(pipes) =>
          DIALECTS.map((dialect) => (
            <Card key={dialect} title={TITLES[dialect]}>
              <Table
                label={TITLES[dialect]}
                columns={[...COLUMNS, ["Actions", actions, "actions"]]}
                rows={pipes.filter((pipe) => pipe.dialect === dialect)}
                keyOf={(pipe) => `${pipe.creationTime} ${pipe.name}`}
                empty={`No ${dialect} pipes yet.`}
              />
            </Card>
          ))
        }
      </Loaded>
    </Page>
  );
}
