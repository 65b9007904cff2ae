import { type JSX, useEffect, useRef, useState } from "react";
import { client, path } from "../../api/client.ts";
import { list } from "../../api/deployment.ts";
import { useLoad } from "../../api/load.ts";
import { useSession } from "../../api/session.ts";
import { Snippet } from "../../ui/button.tsx";
import { ConfirmButton, DialogButton } from "../../ui/dialog.tsx";
import { Field, Form, Select, type Submit } from "../../ui/forms.tsx";
import { Card, Moment } from "../../ui/layout.tsx";
import { type Column, List } from "../../ui/list.tsx";
import { Empty, Loaded } from "../../ui/states.tsx";

interface Token {
  readonly id: string;
  readonly user: string;
  readonly label: string;
  readonly createdAt: number;
}

/** It takes the focus from the form that it replaces. */
function Secret({ secret }: { secret: string }): JSX.Element {
  const element = useRef<HTMLDivElement>(null);
  useEffect(() => element.current?.querySelector("button")?.focus(), []);
  return (
    <div className="stack" role="status" ref={element}>
      <p>Copy this token now. It is not shown again.</p>
      <Snippet label="the token" text={secret} />
    </div>
  );
}

function NewToken({ users }: { users: readonly string[] }): JSX.Element {
  const session = useSession();
  const [user, setUser] = useState(session.user);
  const [secret, setSecret] = useState("");
  const create: Submit = async (field) => {
    const body = { user, label: field("label") };
    setSecret((await client.request<{ token: string }>("POST", "/v1/tokens", body)).token);
  };
  if (secret) return <Secret secret={secret} />;
  return (
    <Form verb="Create token" staysOpen onSubmit={create}>
      <Field label="Label" name="label" required={false} />
      <Select
        label="User"
        value={user}
        options={[...new Set([session.user, ...users])]}
        onChange={setUser}
      />
    </Form>
  );
}

function Revoke({ id, label, user }: Token): JSX.Element {
  const named = label ? `the token ${label}` : `this token of ${user}`;
  const revoke = async (): Promise<string> => {
    await client.request("DELETE", path`/v1/tokens/${id}`);
    return `Revoked ${named}.`;
  };
  return (
    <ConfirmButton label="Revoke" title={`Revoke ${named}`} onConfirm={revoke}>
      Whatever uses it is refused within five seconds.
    </ConfirmButton>
  );
}

const COLUMNS: Column<Token>[] = [
  { title: "Label", value: ({ label }) => label, cell: ({ label }) => <strong>{label}</strong> },
  { title: "User", value: ({ user }) => user },
  { title: "Created", value: (it) => it.createdAt, cell: (it) => <Moment at={it.createdAt} /> },
  { title: "Actions", cell: (token) => <Revoke {...token} />, kind: "actions" },
];

export function Tokens({ users }: { users: readonly string[] }): JSX.Element {
  const load = useLoad(["tokens"], (signal) => list<Token>("tokens", signal));
  return (
    <Card
      title="Tokens"
      actions={
        <DialogButton icon="plus" label="New token" title="New token">
          <NewToken users={users} />
        </DialogButton>
      }
    >
      <Loaded load={load}>
        {(tokens) => (
          <List
            id="tokens"
            label="Tokens"
            columns={COLUMNS}
            rows={tokens}
            keyOf={({ id }) => id}
            empty={<Empty title="No tokens yet">Give each device one of its own.</Empty>}
          />
        )}
      </Loaded>
    </Card>
  );
}
