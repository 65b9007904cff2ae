import { type JSX, useState } from "react";
import { TICKS_PER_MS } from "../../../core/time.ts";
import { go, href, useChoice, useParam } from "../../address.ts";
import { client, get } from "../../api/client.ts";
import { consumersOf, type Subscription, subscriptionRoute } from "../../api/deployment.ts";
import { REFRESH_MS, useLoad } from "../../api/load.ts";
import { useSession } from "../../api/session.ts";
import { type Owner, Parked } from "../../delivery/parked.tsx";
import { count, plural, sum } from "../../format.ts";
import { subscriptionState, subscriptionTroubles } from "../../health.ts";
import { ConfirmButton, DialogButton } from "../../ui/dialog.tsx";
import { Figures, StateBadge, Troubles } from "../../ui/figures.tsx";
import { Field, Form, Select, type Submit } from "../../ui/forms.tsx";
import { Card, Page, Tabs, Tag } from "../../ui/layout.tsx";
import { List } from "../../ui/list.tsx";
import { Empty, Loaded } from "../../ui/states.tsx";
import { useZone } from "../../zone.ts";

const TABS = ["progress", "parked"] as const;
const SEEK_TARGETS = ["earliest", "latest", "a time"] as const;

interface Props {
  subscription: Subscription;
}

function ownerOf(subscription: Subscription): Owner {
  return {
    noun: "message",
    routeOf: (action) => subscriptionRoute(subscription, action),
    explanations: {
      parked: "No consumer committed it within its attempts.",
      pending: "No consumer has committed it yet.",
      done: "A consumer has committed it.",
    },
  };
}

function Seek({ subscription }: Props): JSX.Element {
  const zone = useZone();
  const { precision } = useSession();
  const [to, setTo] = useState<(typeof SEEK_TARGETS)[number]>("earliest");
  const writtenAt = (text: string): number => {
    const ticks = zone.parse(text);
    if (ticks === null) throw new Error(`"${text}" is not a time.`);
    return Number(ticks / TICKS_PER_MS[precision]);
  };
  const seek: Submit = async (field) => {
    const target = to === "a time" ? { writtenAt: writtenAt(field("time")) } : { to };
    const moved = await client.request<Subscription>(
      "POST",
      subscriptionRoute(subscription, "/seek"),
      target,
    );
    return `Moved ${moved.group}. It is now ${plural(moved.lagEntries, "entry", "entries")} behind.`;
  };
  return (
    <Form verb="Seek" isDangerous onSubmit={seek}>
      <Select label="Move to" value={to} options={SEEK_TARGETS} onChange={setTo} />
      {to === "a time" && (
        <Field label={`Written at (${zone.name})`} name="time" type="datetime-local" step={1} />
      )}
      <p className="muted">
        The whole group moves. Going back repeats messages, and going forward skips them.
      </p>
    </Form>
  );
}

function Actions({ subscription }: Props): JSX.Element {
  const { group, topic } = subscription;
  const unsubscribe = async (): Promise<string> => {
    await client.request("DELETE", subscriptionRoute(subscription));
    go(href("/subscriptions"), { replace: true });
    return `Unsubscribed ${group} from ${topic}.`;
  };
  return (
    <>
      <a className="button" href={href("/tail", { topic })}>
        Tail the topic
      </a>
      <DialogButton label="Seek" title={`Move ${group} in ${topic}`}>
        <Seek subscription={subscription} />
      </DialogButton>
      <ConfirmButton
        label="Unsubscribe"
        title={`Unsubscribe ${group} from ${topic}`}
        onConfirm={unsubscribe}
      >
        Its progress and its parked messages go with it.
      </ConfirmButton>
    </>
  );
}

function Progress({ subscription }: Props): JSX.Element {
  const { lagEntries, parked, regions } = subscription;
  return (
    <>
      <Figures
        figures={[
          { label: "Entries behind", value: count(lagEntries) },
          { label: "Messages in flight", value: count(sum(regions, (it) => it.inFlight)) },
          { label: "Parked", value: count(parked), tone: parked > 0 && "warn" },
          { label: "Consumers", value: count(consumersOf(subscription).length) },
        ]}
      />
      <Card title="Regions">
        <List
          label="Regions"
          columns={[
            {
              title: "Region",
              value: (it) => it.region,
              cell: (it) => (
                <>
                  <code>{it.region}</code>
                  {it.lastError && <small>{it.lastError}</small>}
                </>
              ),
            },
            { title: "Consumers", value: (it) => it.consumers.join(", ") },
            { title: "Committed", value: (it) => it.committedIndex, kind: "number" },
            { title: "Last", value: (it) => it.lastIndex, kind: "number" },
            { title: "In flight", value: (it) => it.inFlight, kind: "number" },
            { title: "Behind", value: (it) => it.lagEntries, kind: "number" },
          ]}
          rows={regions}
          keyOf={({ region }) => region}
          empty={<Empty title="Nothing has been written to this topic's databases yet" />}
        />
      </Card>
    </>
  );
}

export function GroupPage(): JSX.Element {
  const [group] = useParam("group");
  const [topic] = useParam("topic");
  const [tab] = useChoice("tab", TABS);
  const load = useLoad(
    ["subscription", group, topic],
    async (signal) => get<Subscription>(subscriptionRoute({ group, topic }), signal),
    { everyMs: REFRESH_MS },
  );
  const shown = load.data;
  return (
    <Page
      title={group || "Group"}
      parent={{ title: "Consumer groups", href: href("/subscriptions") }}
      about={
        shown &&
        `It reads the ${shown.dialect} topic ${topic} as ${shown.user}${shown.ordered ? ", in order" : ""}.`
      }
      badges={
        <>
          <Tag>group</Tag>
          {shown && !load.isOutdated && <StateBadge state={subscriptionState(shown)} />}
        </>
      }
      actions={shown && <Actions key={subscriptionRoute(shown)} subscription={shown} />}
    >
      <Loaded load={load}>
        {(subscription) => (
          <>
            <Troubles troubles={subscriptionTroubles(subscription)} />
            <Tabs
              label="Parts of the group"
              param="tab"
              current={tab}
              tabs={[
                { id: "progress", title: "Progress" },
                { id: "parked", title: "Parked", count: subscription.parked },
              ]}
            />
            {tab === "progress" && <Progress subscription={subscription} />}
            {tab === "parked" && (
              <Parked key={subscriptionRoute(subscription)} owner={ownerOf(subscription)} />
            )}
          </>
        )}
      </Loaded>
    </Page>
  );
}
