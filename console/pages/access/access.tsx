import type { JSX } from "react";
import { ROOT } from "../../../core/auth/grants.ts";
import { quoteString } from "../../../formats/sql/print.ts";
import { client, names } from "../../api/client.ts";
import { useLoad } from "../../api/load.ts";
import { useSession } from "../../api/session.ts";
import { ConfirmButton, DialogButton } from "../../ui/dialog.tsx";
import { Field, Form, type Submit } from "../../ui/forms.tsx";
import { Card, Page, Tag } from "../../ui/layout.tsx";
import { List } from "../../ui/list.tsx";
import { Empty, Loaded } from "../../ui/states.tsx";
import { Privileges } from "./privileges.tsx";
import { Tokens } from "./tokens.tsx";

function NewUser(): JSX.Element {
  const create: Submit = async (field) => {
    const name = field("name").trim();
    await client.sql(`CREATE USER ${quoteString(name)} ${quoteString(field("password"))}`);
    return `Created the user ${name}, who may do nothing until given privileges.`;
  };
  return (
    <Form verb="Create user" onSubmit={create}>
      <Field label="Name" name="name" />
      <Field label="Password" name="password" type="password" />
    </Form>
  );
}

function UserActions({ user }: { user: string }): JSX.Element {
  const { security } = useSession();
  const isRoot = user === ROOT.name;
  const setPassword: Submit = async (field) => {
    await client.sql(
      `ALTER USER ${quoteString(user)} SET PASSWORD ${quoteString(field("password"))}`,
    );
    return `Set a new password for ${user}.`;
  };
  const drop = async (): Promise<string> => {
    await client.sql(`DROP USER ${quoteString(user)}`);
    return `Dropped the user ${user}.`;
  };
  return (
    <>
      <DialogButton label="Privileges" title={`Privileges of ${user}`} isWide>
        <Privileges user={user} canChange={!isRoot} />
      </DialogButton>
      {!isRoot && (
        <DialogButton label="Password" title={`New password for ${user}`}>
          <Form verb="Set password" onSubmit={setPassword}>
            <Field
              label="New password"
              name="password"
              type="password"
              hint="Other logins with the old password end."
            />
          </Form>
        </DialogButton>
      )}
      {!isRoot && security && (
        <ConfirmButton label="Drop" title={`Drop the user ${user}`} onConfirm={drop}>
          Whatever logs in as this user, or with one of its tokens, is refused from now on.
        </ConfirmButton>
      )}
    </>
  );
}

export function Access(): JSX.Element {
  const session = useSession();
  const load = useLoad(["users"], (signal) => names("tree", "LIST USER", signal));
  const nameOf = (user: string): JSX.Element => (
    <>
      <strong>{user}</strong> {user === session.user && <Tag>you</Tag>}
    </>
  );
  return (
    <Page
      title="Users and tokens"
      about={`A token has the privileges of its user.${session.security ? "" : " Seeing other users needs the SECURITY privilege."}`}
    >
      <Card
        title="Users"
        actions={
          session.security && (
            <DialogButton icon="plus" label="New user" title="New user">
              <NewUser />
            </DialogButton>
          )
        }
      >
        <Loaded load={load}>
          {(users) => (
            <List
              id="users"
              label="Users"
              columns={[
                { title: "Name", value: String, cell: nameOf },
                { title: "Actions", cell: (user) => <UserActions user={user} />, kind: "actions" },
              ]}
              rows={users}
              keyOf={String}
              empty={<Empty title="No users" />}
            />
          )}
        </Loaded>
      </Card>
      <Tokens users={load.data ?? []} />
    </Page>
  );
}
