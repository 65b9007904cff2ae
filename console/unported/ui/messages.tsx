import type { JSX } from "react";
import { useState } from "react";
import { formatInstant } from "../../../core/calendar.ts";
import type { Precision } from "../../../core/time.ts";
import { stringifyJson } from "../../../formats/json/stringify.ts";
import { type Message, useSession } from "../api.ts";
import { plural, sum } from "../format.ts";
import { useAction, useLoad } from "../hooks.ts";
import { ConfirmButton } from "./forms.tsx";
import { Alert, Loaded } from "./layout.tsx";
import { Table } from "./table.tsx";

/** One row of a message, as a person reads it. */
export interface Line {
  readonly time: string;
  readonly target: string;
  readonly values: string;
}

const LINE_CHARACTERS_MAX = 500;
const PARKED_LINES_SHOWN = 3;

/** The last `max` rows. */
export function linesOf(message: Message, precision: Precision, max: number): Line[] {
  const change = message.sql ?? (message.delete ? stringifyJson(message.delete) : null);
  if (change) return [{ time: "", target: message.sql ? "change" : "deletion", values: change }];
  const lines = (message.tablets ?? []).slice(-max).flatMap((tablet) => {
    const first = Math.max(0, tablet.timestamps.length - max);
    return tablet.timestamps.slice(first).map((time, at) => {
      const cells = tablet.columns.flatMap(({ name, values }) =>
        values[first + at] === null ? [] : `${name}=${values[first + at]}`,
      );
      const text = cells.join("  ");
      return {
        time: formatInstant(BigInt(time), precision),
        target: tablet.device ?? `${tablet.database}.${tablet.table}`,
        values: text.length > LINE_CHARACTERS_MAX ? `${text.slice(0, LINE_CHARACTERS_MAX)}…` : text,
      };
    });
  });
  return lines.slice(-max);
}

function Contents({ message }: { message: Message }): JSX.Element {
  const { precision } = useSession();
  const rows = sum(message.tablets ?? [], ({ timestamps }) => timestamps.length);
  return (
    <>
      {message.reason && <p className="bad-text">{message.reason}</p>}
      {linesOf(message, precision, PARKED_LINES_SHOWN).map((line, at) => (
        <p key={at}>{Object.values(line).join("  ")}</p>
      ))}
      {rows > PARKED_LINES_SHOWN && <p className="muted">of {plural(rows, "row")}</p>}
    </>
  );
}

/** What a pipe or a subscription has parked. `pathOf` gives the address of an action on it. */
export function Parked(props: {
  pathOf: (action: string) => string;
  canDiscard?: boolean;
}): JSX.Element {
  const { client } = useSession();
  const [after, setAfter] = useState("");
  const load = useLoad(() => {
    const url = new URL(props.pathOf("/parked"), location.origin);
    url.searchParams.set("after", after);
    return client.request<{ messages: Message[]; next: string | null }>(
      "GET",
      url.pathname + url.search,
    );
  }, after);
  const action = useAction();
  const send = (verb: string, ids?: string[]): Promise<void> =>
    client.request("POST", props.pathOf(`/parked/${verb}`), { ids }).then(load.reload);
  const buttons = ({ id }: Message): JSX.Element => (
    <>
      <button type="button" onClick={() => action.run(() => send("redrive", [id]))}>
        Redrive
      </button>
      {props.canDiscard && (
        <ConfirmButton
          label="Discard"
          title="Discard event"
          onConfirm={() => send("discard", [id])}
        >
          The sink will never get this event. The data stays in its database.
        </ConfirmButton>
      )}
    </>
  );
  return (
    <Loaded load={load}>
      {({ messages, next }) => (
        <>
          <Alert error={action.error} />
          <Table
            label="Parked"
            columns={[
              ["Contents", (message) => <Contents message={message} />, "code"],
              ["Actions", buttons, "actions"],
            ]}
            rows={messages}
            keyOf={({ id }) => id}
            empty="Nothing is parked."
          />
          <div className="actions">
            {next && (
              <button type="button" onClick={() => setAfter(next)}>
                Next page
              </button>
            )}
            {messages.length > 0 && (
              <button
                type="button"
                className="primary"
                onClick={() => action.run(() => send("redrive"))}
              >
                Redrive all
              </button>
            )}
          </div>
        </>
      )}
    </Loaded>
  );
}
