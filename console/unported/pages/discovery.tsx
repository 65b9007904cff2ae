import type { JSX } from "react";
import { path, useSession } from "../api.ts";
import { moment } from "../format.ts";
import { REFRESH_MS, useLoad } from "../hooks.ts";
import { ConfirmButton, DialogButton, Field, Form } from "../ui/forms.tsx";
import { Alert, Badge, Card, Loaded, Page } from "../ui/layout.tsx";
import { Table } from "../ui/table.tsx";

interface Follower {
  readonly owner: { readonly kind: string; readonly name: string; readonly dialect: string };
  readonly names: readonly string[];
  readonly malformed: readonly { readonly name: string; readonly reason: string }[];
  readonly lastError: string | null;
  readonly lastSuccessAt: number;
}

interface Discoveries {
  readonly subscribeIds: readonly { readonly subscribeId: string; readonly tables: string[] }[];
  readonly metadataError: string | null;
  readonly discoveries: readonly Follower[];
}

const NAMES_SHOWN = 20;

function rowPath(id: string, name: string): string {
  return path`/v1/discovery/${id}/tables/${name}`;
}

function found({ names }: Follower): string {
  const rest = names.length - NAMES_SHOWN;
  return names.slice(0, NAMES_SHOWN).join(", ") + (rest > 0 ? ` and ${rest} more` : "");
}

function state({ lastError, malformed }: Follower): JSX.Element {
  return (
    <>
      <Badge tone={lastError ? "bad" : "good"} label={lastError ? "Failing" : "Healthy"} />
      <p className="bad-text">{lastError}</p>
      {malformed.slice(0, NAMES_SHOWN).map(({ name, reason }) => (
        <p key={name} className="bad-text">
          {name}: {reason}
        </p>
      ))}
    </>
  );
}

export function Discovery(): JSX.Element {
  const { client } = useSession();
  const load = useLoad(() => client.request<Discoveries>("GET", "/v1/discovery"), "", REFRESH_MS);
  const add = (
    <DialogButton label="Add a name" title="Add a name to a list" isPrimary onClosed={load.reload}>
      {(close) => (
        <Form
          verb="Add"
          onSubmit={(field) =>
            client.request("PUT", rowPath(field("id"), field("name"))).then(close)
          }
        >
          <Field label="Subscribe id" name="id" />
          <Field label="Table or path pattern" name="name" placeholder="farm.pumps" />
        </Form>
      )}
    </DialogButton>
  );
  const remove = ([id, name]: string[]): JSX.Element => (
    <ConfirmButton
      label="Remove"
      title={`Remove ${name} from ${id}`}
      onConfirm={() => client.request("DELETE", rowPath(id, name))}
      onClosed={load.reload}
    >
      The topics and pipes that follow this list stop taking its data.
    </ConfirmButton>
  );
  return (
    <Page title="Discovery" about="Lists of tables that topics and pipes follow." actions={add}>
      <Loaded load={load}>
        {({ subscribeIds, metadataError, discoveries }) => (
          <>
            <Alert error={metadataError} />
            <Card title="Lists">
              <Table
                label="Lists"
                columns={[
                  ["Subscribe id", ([id]) => <strong>{id}</strong>],
                  ["Name", ([, name]) => name, "code"],
                  ["Actions", remove, "actions"],
                ]}
                rows={subscribeIds.flatMap((it) => it.tables.map((name) => [it.subscribeId, name]))}
                keyOf={(row) => JSON.stringify(row)}
                empty="No lists yet. Adding a name makes one."
              />
            </Card>
            <Card title="Followers">
              <Table
                label="Followers"
                columns={[
                  ["Name", ({ owner }) => <strong>{owner.name}</strong>],
                  ["Kind", ({ owner }) => `${owner.dialect} ${owner.kind}`],
                  ["State", state],
                  ["Follows", found, "code"],
                  ["Last success", ({ lastSuccessAt }) => moment(lastSuccessAt)],
                ]}
                rows={discoveries}
                empty="No topic or pipe has table.discoverer attributes."
              />
            </Card>
          </>
        )}
      </Loaded>
    </Page>
  );
}
