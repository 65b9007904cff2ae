/** What a pipe or a subscription has parked, and what becomes of each one that is redriven. */
import { type JSX, useRef, useState } from "react";
import { PARKED_PAGE_MAX } from "../../core/limits.ts";
import type { DeliveryState } from "../../core/reader.ts";
import { useParam } from "../address.ts";
import { client, get } from "../api/client.ts";
import { REFRESH_MS, useLoad } from "../api/load.ts";
import { count, plural } from "../format.ts";
import { ActionButton, Button } from "../ui/button.tsx";
import { ConfirmButton } from "../ui/dialog.tsx";
import { Badge, Card, type Tone } from "../ui/layout.tsx";
import { List } from "../ui/list.tsx";
import { Empty, Loaded } from "../ui/states.tsx";
import { useZone } from "../zone.ts";
import { type Message, type Row, rowsOf, shortened } from "./message.ts";

const ROWS_SHOWN = 3;
/** While someone waits to see how a redrive ends. */
const WATCH_MS = 1000;

const STATES: Record<DeliveryState, { title: string; tone: Tone }> = {
  parked: { title: "Parked again", tone: "bad" },
  pending: { title: "Waiting", tone: "warn" },
  done: { title: "Delivered", tone: "good" },
};

/** What tells a pipe's parked events from a subscription's parked messages. */
export interface Owner {
  readonly noun: "event" | "message";
  routeOf(action: string): string;
  /** Words for an outcome of which the service gives no reason. */
  readonly explanations: Readonly<Partial<Record<DeliveryState, string>>>;
  readonly canDiscard?: boolean;
}

interface Item {
  readonly id: string;
  readonly reason?: string;
  readonly firstRows: readonly Row[];
  readonly rowCount: number;
}

interface Outcome {
  readonly id: string;
  readonly state: DeliveryState;
  readonly reason: string | null;
}

function itemOf(message: Message): Item {
  const rows = rowsOf(message);
  const { id, reason } = message;
  return { id, reason, firstRows: rows.slice(0, ROWS_SHOWN), rowCount: rows.length };
}

function textOf({ firstRows }: Item): string {
  return firstRows.map(({ target, values }) => `${target} ${values}`).join(" ");
}

function Contents({ item }: { item: Item }): JSX.Element {
  const zone = useZone();
  const lines = item.firstRows.map(
    ({ time, target, values }) =>
      `${time === null ? "" : `${zone.instant(time)}  `}${target}  ${shortened(values)}`,
  );
  return (
    <>
      <pre>{lines.join("\n") || item.id}</pre>
      {item.rowCount > ROWS_SHOWN && <small>of {plural(item.rowCount, "row")}</small>}
    </>
  );
}

function Outcomes(props: {
  owner: Owner;
  rows: readonly (Outcome & { item: Item })[];
}): JSX.Element {
  const { owner, rows } = props;
  const tally = Object.entries(STATES).flatMap(([state, { title }]) => {
    const total = rows.filter((it) => it.state === state).length;
    return total > 0 ? `${count(total)} ${title.toLowerCase()}` : [];
  });
  return (
    <Card
      title="What became of the redrive"
      actions={<span role="status">{tally.join(", ")}</span>}
    >
      <List
        id="redriven"
        label="Redriven"
        columns={[
          { title: "Contents", cell: ({ item }) => <Contents item={item} />, kind: "code" },
          {
            title: "Outcome",
            value: ({ state }) => STATES[state].title,
            cell: ({ state }) => <Badge tone={STATES[state].tone}>{STATES[state].title}</Badge>,
            isFacet: true,
          },
          {
            title: "Why",
            value: (it) => it.reason ?? owner.explanations[it.state] ?? "",
            kind: "prose",
          },
        ]}
        rows={rows}
        keyOf={({ id }) => id}
        textOf={({ item }) => textOf(item)}
        empty={null}
      />
    </Card>
  );
}

export function Parked({ owner }: { owner: Owner }): JSX.Element {
  const { noun, routeOf } = owner;
  const [after, setAfter] = useParam("after");
  const redriven = useRef(new Map<string, Item>());
  const [isWatching, setWatching] = useState(false);
  const read = async (signal: AbortSignal) => {
    const items = new Map(redriven.current);
    // Asked first, so that what it calls parked again is in the list too.
    const { outcomes = [] } =
      items.size > 0
        ? await client.request<{ outcomes: Outcome[] }>(
            "POST",
            routeOf("/parked/outcomes"),
            { ids: [...items.keys()] },
            { signal },
          )
        : {};
    const url = new URL(routeOf("/parked"), location.origin);
    if (after) url.searchParams.set("after", after);
    const page = await get<{ messages: Message[]; next: string | null }>(
      url.pathname + url.search,
      signal,
    );
    setWatching(outcomes.some(({ state }) => state === "pending"));
    return {
      parked: page.messages.map(itemOf),
      next: page.next,
      outcomes: outcomes.map((it) => ({ ...it, item: items.get(it.id) as Item })),
    };
  };
  const load = useLoad([routeOf("/parked"), after], read, {
    everyMs: isWatching ? WATCH_MS : REFRESH_MS,
  });

  const settle = async (verb: string, ids?: string[]): Promise<string[]> => {
    const route = routeOf(`/parked/${verb}`);
    const { accepted } = await client.request<{ accepted: string[] }>("POST", route, { ids });
    if (accepted.length === 0) throw new Error("Nothing was done, since that is no longer parked.");
    return accepted;
  };
  const redrive = async (ids?: string[]): Promise<string> => {
    const accepted = await settle("redrive", ids);
    const known = new Map(load.data?.parked.map((item) => [item.id, item]));
    if (!ids) redriven.current.clear();
    for (const id of accepted.slice(0, PARKED_PAGE_MAX))
      redriven.current.set(id, known.get(id) ?? { id, firstRows: [], rowCount: 0 });
    const limit =
      accepted.length > PARKED_PAGE_MAX
        ? ` The first ${count(PARKED_PAGE_MAX)} are followed here.`
        : "";
    return `Queued ${plural(accepted.length, noun)} to be sent again.${limit}`;
  };
  const discard = async (id: string): Promise<string> => {
    await settle("discard", [id]);
    // It would otherwise pass for delivered, and so might an event that it was a part of.
    redriven.current.clear();
    return `Discarded the ${noun}.`;
  };
  const actions = ({ id }: Item): JSX.Element => (
    <>
      <ActionButton action={() => redrive([id])}>Redrive</ActionButton>
      {owner.canDiscard && (
        <ConfirmButton label="Discard" title={`Discard this ${noun}`} onConfirm={() => discard(id)}>
          The sink will never get it. The data stays in its database.
        </ConfirmButton>
      )}
    </>
  );
  return (
    <Loaded load={load}>
      {({ parked, next, outcomes }) => (
        <>
          {outcomes.length > 0 && <Outcomes owner={owner} rows={outcomes} />}
          <Card
            title={`Parked ${noun}s`}
            actions={
              <>
                {after && <Button onClick={() => setAfter("")}>Back to the first</Button>}
                {next && <Button onClick={() => setAfter(next)}>Load the following ones</Button>}
                {parked.length > 0 && (
                  <ActionButton kind="primary" action={() => redrive()}>
                    Redrive all
                  </ActionButton>
                )}
              </>
            }
          >
            <List
              id="parked"
              label={`Parked ${noun}s`}
              columns={[
                { title: "Contents", cell: (item) => <Contents item={item} />, kind: "code" },
                {
                  title: "Why",
                  value: (it) => it.reason ?? owner.explanations.parked ?? "",
                  kind: "prose",
                },
                { title: "Actions", cell: actions, kind: "actions" },
              ]}
              rows={parked}
              keyOf={({ id }) => id}
              textOf={textOf}
              empty={
                outcomes.some(({ state }) => state !== "done") ? (
                  <Empty title={`The redriven ${noun}s are not delivered yet`} />
                ) : (
                  <Empty title={after ? "No more are parked" : "Nothing is parked"} />
                )
              }
            />
          </Card>
        </>
      )}
    </Loaded>
  );
}
