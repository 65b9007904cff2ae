import type { JSX } from "react";
import { useState } from "react";
import type { Model } from "../../../core/tablet.ts";
import { quoteString } from "../../../formats/sql/print.ts";
import { DIALECTS, list, names, path, useSession } from "../api.ts";
import { moment } from "../format.ts";
import { useLoad } from "../hooks.ts";
import { ConfirmButton, DialogButton, Field, Form, Select, type Submit } from "../ui/forms.tsx";
import { Card, Loaded, Page } from "../ui/layout.tsx";
import { Table } from "../ui/table.tsx";

interface Token {
  readonly id: string;
  readonly user: string;
  readonly label: string;
  readonly createdAt: number;
}

const ROOT = "root";
const EXAMPLES = {
  tree: ["READ_DATA, WRITE_DATA", "root.farm.**"],
  table: ["SELECT, INSERT", "DATABASE farm"],
};

function Privileges({ user }: { user: string }): JSX.Element {
  const { client } = useSession();
  const [dialect, setDialect] = useState<Model>("tree");
  const [verb, setVerb] = useState<"Grant" | "Revoke">("Grant");
  const grantee = `USER ${quoteString(user)}`;
  const load = useLoad(() => client.sql(`LIST PRIVILEGES OF ${grantee}`, { dialect }), dialect);
  const change: Submit = (field) => {
    const scope = field("scope") && `ON ${field("scope")}`;
    const sql = [verb, field("privileges"), scope, verb === "Grant" ? "TO" : "FROM", grantee];
    return client.sql(sql.join(" "), { dialect }).then(load.reload);
  };
  return (
    <>
      <Select label="Dialect" value={dialect} options={DIALECTS} onChange={setDialect} />
      <Loaded load={load}>
        {({ rows }) => (
          <Table
            label="Privileges"
            columns={[
              ["Privilege", (row) => String(row[2])],
              ["Scope", (row) => String(row[1]), "code"],
              ["Through role", (row) => String(row[0])],
              ["May pass on", (row) => (row[3] ? "yes" : "no")],
            ]}
            rows={rows}
            empty={`No ${dialect} privileges.`}
          />
        )}
      </Loaded>
      {user !== ROOT && (
        <Form verb={verb} onSubmit={change}>
          <div className="row">
            <Select label="Change" value={verb} options={["Grant", "Revoke"]} onChange={setVerb} />
            <Field label="Privileges" name="privileges" placeholder={EXAMPLES[dialect][0]} />
            <Field label="Scope" name="scope" placeholder={EXAMPLES[dialect][1]} optional />
          </div>
        </Form>
      )}
    </>
  );
}

function UserActions({ user, reload }: { user: string; reload: () => void }): JSX.Element {
  const { client, security } = useSession();
  const name = quoteString(user);
  const setPassword = (password: string): Promise<unknown> =>
    client.sql(`ALTER USER ${name} SET PASSWORD ${quoteString(password)}`);
  return (
    <>
      <DialogButton label="Privileges" title={`Privileges of ${user}`}>
        {() => <Privileges user={user} />}
      </DialogButton>
      {user !== ROOT && (
        <DialogButton label="Password" title={`New password for ${user}`}>
          {(close) => (
            <Form
              verb="Set password"
              onSubmit={(field) => setPassword(field("password")).then(close)}
            >
              <Field label="Password" name="password" type="password" />
            </Form>
          )}
        </DialogButton>
      )}
      {user !== ROOT && security && (
        <ConfirmButton
          label="Drop"
          title={`Drop user ${user}`}
          onConfirm={() => client.sql(`DROP USER ${name}`)}
          onClosed={reload}
        >
          Whatever logs in as this user, or with one of its tokens, is refused from now on.
        </ConfirmButton>
      )}
    </>
  );
}

function NewToken({ users }: { users: readonly string[] }): JSX.Element {
  const session = useSession();
  const [user, setUser] = useState(session.user);
  const [secret, setSecret] = useState("");
  const create: Submit = async (field) => {
    const body = { user, label: field("label") };
    setSecret((await session.client.request<{ token: string }>("POST", "/v1/tokens", body)).token);
  };
  return secret ? (
    <div role="status">
      <p>Copy this token now. It is not shown again.</p>
      <code className="secret">{secret}</code>
    </div>
  ) : (
    <Form verb="Create token" onSubmit={create}>
      <Field label="Label" name="label" optional />
      <Select label="User" value={user} options={users} onChange={setUser} />
    </Form>
  );
}

export function Access(): JSX.Element {
  const { client, security } = useSession();
  const load = useLoad(() =>
    Promise.all([names(client, "tree", "LIST USER"), list<Token>(client, "tokens")]),
  );
  const { reload } = load;
  const createUser: Submit = (field) =>
    client.sql(`CREATE USER ${quoteString(field("name"))} ${quoteString(field("password"))}`);
  const newUser = security && (
    <DialogButton label="New user" title="New user" onClosed={reload}>
      {(close) => (
        <Form verb="Create user" onSubmit={(field) => createUser(field).then(close)}>
          <Field label="Name" name="name" />
          <Field label="Password" name="password" type="password" />
        </Form>
      )}
    </DialogButton>
  );
  const revoke = ({ id, label }: Token): JSX.Element => (
    <ConfirmButton
      label="Revoke"
      title={`Revoke token ${label}`}
      onConfirm={() => client.request("DELETE", path`/v1/tokens/${id}`)}
      onClosed={reload}
    >
      Whatever uses it is refused within five seconds.
    </ConfirmButton>
  );
  return (
    <Page title="Users and tokens" about="A token has the privileges of its user.">
      <Loaded load={load}>
        {([users, tokens]) => (
          <>
            <Card title="Users" actions={newUser}>
              <Table
                label="Users"
                columns={[
                  ["Name", (user) => <strong>{user}</strong>],
                  ["Actions", (user) => <UserActions user={user} reload={reload} />, "actions"],
                ]}
                rows={users}
                keyOf={(user) => user}
                empty="No users."
              />
            </Card>
            <Card
              title="Tokens"
              actions={
                <DialogButton label="New token" title="New token" onClosed={reload}>
                  {() => <NewToken users={users} />}
                </DialogButton>
              }
            >
              <Table
                label="Tokens"
                columns={[
                  ["Label", ({ label }) => <strong>{label}</strong>],
                  ["User", ({ user }) => user],
                  ["Created", ({ createdAt }) => moment(createdAt)],
                  ["Actions", revoke, "actions"],
                ]}
                rows={tokens}
                keyOf={({ id }) => id}
                empty="No tokens yet. Give each device one of its own."
              />
            </Card>
          </>
        )}
      </Loaded>
    </Page>
  );
}
