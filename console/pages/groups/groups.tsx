import type { JSX } from "react";
import { href } from "../../address.ts";
import { consumersOf, listSubscriptions, type Subscription } from "../../api/deployment.ts";
import { REFRESH_MS, useLoad } from "../../api/load.ts";
import { useSession } from "../../api/session.ts";
import { subscriptionState, subscriptionTroubles } from "../../health.ts";
import { subscriptionLink } from "../../links.ts";
import { Name, stateColumn } from "../../ui/figures.tsx";
import { Card, Page } from "../../ui/layout.tsx";
import { type Column, List } from "../../ui/list.tsx";
import { Empty, Loaded } from "../../ui/states.tsx";

const COLUMNS: Column<Subscription>[] = [
  {
    title: "Group",
    value: ({ group }) => group,
    cell: (it) => <Name href={subscriptionLink(it)} name={it.group} />,
  },
  { title: "Topic", value: ({ topic }) => topic },
  stateColumn(subscriptionState, subscriptionTroubles),
  { title: "Consumers", value: (it) => consumersOf(it).length, kind: "number" },
  { title: "Entries behind", value: (it) => it.lagEntries, kind: "number" },
  { title: "Parked", value: (it) => it.parked, kind: "number" },
];

export function Groups(): JSX.Element {
  const { system } = useSession();
  const load = useLoad(["subscriptions"], listSubscriptions, { everyMs: REFRESH_MS });
  const empty = system ? (
    <Empty title="No group has subscribed yet">
      A program subscribes as it starts to read. You can also do it under{" "}
      <a href={href("/topics")}>Topics</a>.
    </Empty>
  ) : (
    <Empty title="You have no subscriptions">
      Seeing those of others needs the SYSTEM privilege.
    </Empty>
  );
  return (
    <Page title="Consumer groups" about="A group's consumers share the messages of a topic.">
      <Card>
        <Loaded load={load}>
          {(subscriptions) => (
            <List
              label="Groups"
              columns={COLUMNS}
              rows={subscriptions}
              keyOf={(it) => subscriptionLink(it)}
              textOf={(it) => [it.lastError, ...consumersOf(it)].join(" ")}
              empty={empty}
            />
          )}
        </Loaded>
      </Card>
    </Page>
  );
}
