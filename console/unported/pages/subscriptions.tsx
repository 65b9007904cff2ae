import type { JSX } from "react";
import { useState } from "react";
import type { Model } from "../../../core/tablet.ts";
import { quoteString } from "../../../formats/sql/print.ts";
import {
  DIALECTS,
  list,
  listSubscriptions,
  path,
  type Subscription,
  type Topic,
  useSession,
} from "../api.ts";
import { errorOf, subscriptionHealth } from "../health.ts";
import { href, REFRESH_MS, useLoad } from "../hooks.ts";
import { AttributeEditor, attributesOf, Preview, SELECT_ALL } from "../ui/attributes.tsx";
import { ConfirmButton, DialogButton, Field, Form, Select, type Submit } from "../ui/forms.tsx";
import { Alert, AttributeList, Badge, Card, Empty, Loaded, Page } from "../ui/layout.tsx";
import { Parked } from "../ui/messages.tsx";
import { Table } from "../ui/table.tsx";

const SEEK_TARGETS = ["earliest", "latest", "a time"] as const;

function subscriptionPath(group: string, topic: string): string {
  return path`/v1/groups/${group}/subscriptions/${topic}`;
}

function NewTopic({ onDone }: { onDone: () => void }): JSX.Element {
  const { client } = useSession();
  const [dialect, setDialect] = useState<Model>("tree");
  const [entries, setEntries] = useState(SELECT_ALL.tree);
  const create: Submit = async (field) => {
    const pairs = Object.entries(attributesOf(entries)).map((it) => it.map(quoteString).join("="));
    const clause = pairs.length > 0 ? ` WITH (${pairs})` : "";
    await client.sql(`CREATE TOPIC ${quoteString(field("name"))}${clause}`, { dialect });
    onDone();
  };
  const choose = (chosen: Model): void => {
    setDialect(chosen);
    setEntries(SELECT_ALL[chosen]);
  };
  return (
    <Form verb="Create topic" onSubmit={create}>
      <div className="row">
        <Field label="Name" name="name" />
        <Select label="Dialect" value={dialect} options={DIALECTS} onChange={choose} />
      </div>
      <AttributeEditor section="Topic" entries={entries} onChange={setEntries} />
      <Preview kind="topic" dialect={dialect} entries={entries} />
    </Form>
  );
}

function TopicActions({ topic, reload }: { topic: Topic; reload: () => void }): JSX.Element {
  const { client } = useSession();
  const { name, dialect } = topic;
  return (
    <>
      <a className="button" href={href("tail", { topic: name })}>
        Tail
      </a>
      <DialogButton label="Subscribe" title={`Subscribe to ${name}`} onClosed={reload}>
        {(close) => (
          <Form
            verb="Subscribe"
            onSubmit={(field) =>
              client.request("PUT", subscriptionPath(field("group"), name), {}).then(close)
            }
          >
            <Field label="Group" name="group" />
            <p className="muted">
              The log is kept for a group until its consumers have committed it.
            </p>
          </Form>
        )}
      </DialogButton>
      <ConfirmButton
        label="Drop"
        title={`Drop topic ${name}`}
        onConfirm={() => client.sql(`DROP TOPIC ${quoteString(name)}`, { dialect })}
        onClosed={reload}
      >
        The data stays. A topic with subscriptions cannot be dropped.
      </ConfirmButton>
    </>
  );
}

function Seek({ onSeek }: { onSeek: (target: unknown) => Promise<void> }): JSX.Element {
  const [to, setTo] = useState<(typeof SEEK_TARGETS)[number]>("earliest");
  const seek: Submit = (field) =>
    onSeek(to === "a time" ? { writtenAt: new Date(field("time")).getTime() } : { to });
  return (
    <Form verb="Seek" isDangerous onSubmit={seek}>
      <Select label="Move to" value={to} options={SEEK_TARGETS} onChange={setTo} />
      {to === "a time" && <Field label="Written at (local)" name="time" type="datetime-local" />}
      <p className="muted">
        The whole group moves. Going back repeats messages, and forward skips them.
      </p>
    </Form>
  );
}

function Group(props: { subscription: Subscription; reload: () => void }): JSX.Element {
  const { client } = useSession();
  const { subscription, reload } = props;
  const { group, topic, parked } = subscription;
  const base = subscriptionPath(group, topic);
  const title = (
    <>
      {group} <span className="muted">on</span> {topic}{" "}
      <Badge {...subscriptionHealth(subscription)} />{" "}
      {subscription.ordered && <Badge tone="idle" label="Ordered" />}
    </>
  );
  const actions = (
    <>
      <DialogButton label="Seek" title={`Seek ${group}`} onClosed={reload}>
        {(close) => (
          <Seek onSeek={(to) => client.request("POST", `${base}/seek`, to).then(close)} />
        )}
      </DialogButton>
      <DialogButton label={`Parked (${parked})`} title={`Parked by ${group}`} onClosed={reload}>
        {() => <Parked pathOf={(rest) => base + rest} />}
      </DialogButton>
      <ConfirmButton
        label="Unsubscribe"
        title={`Unsubscribe ${group} from ${topic}`}
        onConfirm={() => client.request("DELETE", base)}
        onClosed={reload}
      >
        Its progress and its parked messages go with it.
      </ConfirmButton>
    </>
  );
  return (
    <Card title={title} actions={actions}>
      <Alert error={errorOf(subscription)} />
      <Table
        label={`Regions of ${group} on ${topic}`}
        columns={[
          ["Region", (it) => it.region, "code"],
          ["Consumers", (it) => it.consumers.join(", ") || <span className="muted">none</span>],
          ["Committed", (it) => it.committedIndex.toLocaleString(), "number"],
          ["Last", (it) => it.lastIndex.toLocaleString(), "number"],
          ["In flight", (it) => it.inFlight, "number"],
          ["Lag", (it) => it.lagEntries.toLocaleString(), "number"],
        ]}
        rows={subscription.regions}
        empty="Nothing has been written to this topic's databases yet."
      />
    </Card>
  );
}

export function Subscriptions(): JSX.Element {
  const { client, system } = useSession();
  const load = useLoad(
    () => Promise.all([list<Topic>(client, "topics"), listSubscriptions(client)]),
    "",
    REFRESH_MS,
  );
  const { reload } = load;
  const create = system && (
    <DialogButton label="New topic" title="New topic" isPrimary onClosed={reload}>
      {(close) => <NewTopic onDone={close} />}
    </DialogButton>
  );
  return (
    <Page
      title="Topics and groups"
      about="A topic selects data, and each group that subscribes gets all of it."
      actions={create}
    >
      <Loaded load={load}>
        {([topics, subscriptions]) => (
          <>
            <Card title="Topics">
              <Table
                label="Topics"
                columns={[
                  ["Name", ({ name }) => <strong>{name}</strong>],
                  ["Dialect", ({ dialect }) => dialect],
                  ["Attributes", ({ attributes }) => <AttributeList attributes={attributes} />],
                  ["Actions", (topic) => <TopicActions topic={topic} reload={reload} />, "actions"],
                ]}
                rows={topics}
                keyOf={({ name }) => name}
                empty={system ? "No topics yet." : "Listing topics needs the SYSTEM privilege."}
              />
            </Card>
            {subscriptions.map((it) => (
              <Group key={JSON.stringify([it.group, it.topic])} subscription={it} reload={reload} />
            ))}
            {subscriptions.length === 0 && <Empty>No group has subscribed yet.</Empty>}
          </>
        )}
      </Loaded>
    </Page>
  );
}
