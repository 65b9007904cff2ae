import { type JSX, useState } from "react";
import type { Model } from "../../core/tablet.ts";
import { quoteString } from "../../formats/sql/print.ts";
import { href } from "../address.ts";
import { client, DIALECTS } from "../api/client.ts";
import {
  type Follower,
  list,
  readDiscoveries,
  subscriptionRoute,
  type Topic,
} from "../api/deployment.ts";
import { REFRESH_MS, useLoad } from "../api/load.ts";
import { useSession } from "../api/session.ts";
import {
  AttributeEditor,
  AttributeList,
  attributesOf,
  attributesText,
  SELECT_ALL,
} from "../delivery/attributes.tsx";
import { Preview } from "../delivery/preview.tsx";
import { followerTroubles } from "../health.ts";
import { ConfirmButton, DialogButton } from "../ui/dialog.tsx";
import { stateColumn } from "../ui/figures.tsx";
import { Field, Form, Select, type Submit } from "../ui/forms.tsx";
import { Card, Page } from "../ui/layout.tsx";
import { type Column, List } from "../ui/list.tsx";
import { Empty, Forbidden, Loaded } from "../ui/states.tsx";

interface Listed extends Topic {
  readonly follower?: Follower;
}

async function listTopics(signal: AbortSignal): Promise<Listed[]> {
  const [topics, { discoveries }] = await Promise.all([
    list<Topic>("topics", signal),
    readDiscoveries(signal),
  ]);
  const followers = new Map(
    discoveries.flatMap((it) => (it.owner.kind === "topic" ? [[it.owner.name, it]] : [])),
  );
  return topics.map((topic) => ({ ...topic, follower: followers.get(topic.name) }));
}

function NewTopic(): JSX.Element {
  const [dialect, setDialect] = useState<Model>("tree");
  const [entries, setEntries] = useState(SELECT_ALL.tree);
  const create: Submit = async (field) => {
    const name = field("name").trim();
    const pairs = Object.entries(attributesOf(entries)).map((it) => it.map(quoteString).join("="));
    const sql = `CREATE TOPIC ${quoteString(name)}${pairs.length > 0 ? ` WITH (${pairs})` : ""}`;
    const { warnings } = await client.request<{ warnings?: string[] }>("POST", "/v1/sql", {
      dialect,
      sql,
    });
    return { done: `Created the topic ${name}.`, warnings };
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

function Actions({ name, dialect }: Topic): JSX.Element {
  const subscribe: Submit = async (field) => {
    const group = field("group").trim();
    await client.request("PUT", subscriptionRoute({ group, topic: name }), {});
    return `The group ${group} subscribes to ${name}.`;
  };
  const drop = async (): Promise<string> => {
    await client.sql(`DROP TOPIC ${quoteString(name)}`, { dialect });
    return `Dropped the topic ${name}.`;
  };
  return (
    <>
      <a className="button" href={href("/tail", { topic: name })}>
        Tail
      </a>
      <DialogButton label="Subscribe" title={`Subscribe to ${name}`}>
        <Form verb="Subscribe" onSubmit={subscribe}>
          <Field
            label="Group"
            name="group"
            hint="The log is kept for a group until its consumers have committed it."
          />
        </Form>
      </DialogButton>
      <ConfirmButton label="Drop" title={`Drop the topic ${name}`} onConfirm={drop}>
        The data stays. A topic with subscriptions cannot be dropped.
      </ConfirmButton>
    </>
  );
}

const troublesOf = ({ follower }: Listed) => (follower ? followerTroubles(follower) : []);

const COLUMNS: Column<Listed>[] = [
  { title: "Name", value: ({ name }) => name, cell: ({ name }) => <strong>{name}</strong> },
  { title: "Dialect", value: ({ dialect }) => dialect, isFacet: true },
  stateColumn((topic) => troublesOf(topic)[0]?.state ?? "Healthy", troublesOf),
  {
    title: "Attributes",
    value: ({ attributes }) => attributesText(attributes),
    cell: ({ attributes }) => <AttributeList attributes={attributes} />,
    kind: "prose",
  },
  { title: "Actions", cell: (topic) => <Actions {...topic} />, kind: "actions" },
];

export function Topics(): JSX.Element {
  const { system } = useSession();
  const load = useLoad(["topics"], listTopics, { everyMs: REFRESH_MS, enabled: system });
  const create = (
    <DialogButton kind="primary" icon="plus" label="New topic" title="New topic" isWide>
      <NewTopic />
    </DialogButton>
  );
  return (
    <Page
      title="Topics"
      about="A topic selects data, and each group that subscribes gets all of it."
      actions={system && create}
    >
      <Card>
        {system ? (
          <Loaded load={load}>
            {(topics) => (
              <List
                label="Topics"
                columns={COLUMNS}
                rows={topics}
                keyOf={({ name }) => name}
                empty={
                  <Empty title="No topics yet">
                    Make one for your own programs to read, or to watch writes arrive.
                  </Empty>
                }
              />
            )}
          </Loaded>
        ) : (
          <Forbidden>Listing topics needs the SYSTEM privilege.</Forbidden>
        )}
      </Card>
    </Page>
  );
}
