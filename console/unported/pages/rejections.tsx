import type { JSX } from "react";
import type { Rejection } from "../../../core/rejections.ts";
import { list, useSession } from "../api.ts";
import { moment } from "../format.ts";
import { REFRESH_MS, useLoad } from "../hooks.ts";
import { Badge, Card, Loaded, Page } from "../ui/layout.tsx";
import { Table } from "../ui/table.tsx";

function sender({ user, authenticated, address, userAgent }: Rejection): JSX.Element {
  return (
    <>
      <strong>{user}</strong> {!authenticated && <Badge tone="idle" label="Not logged in" />}
      <p className="muted">{[address, userAgent].filter(Boolean).join(" · ")}</p>
    </>
  );
}

function cause({ code, message, requestId }: Rejection): JSX.Element {
  return (
    <>
      <Badge tone="bad" label={code} />
      <p>{message}</p>
      <p className="muted">Request {requestId}</p>
    </>
  );
}

export function Rejections(): JSX.Element {
  const { client } = useSession();
  const load = useLoad(() => list<Rejection>(client, "rejections"), "", REFRESH_MS);
  return (
    <Page title="Refused writes" about="What devices were told, in case they did not listen.">
      <Loaded load={load}>
        {(rejections) => (
          <Card title="Latest first">
            <Table
              label="Refused writes"
              columns={[
                ["Last", ({ lastAt }) => moment(lastAt)],
                ["Sender", sender],
                ["Device", ({ device }) => device ?? "", "code"],
                ["Route", ({ route }) => route, "code"],
                ["Cause", cause],
                ["Times", ({ count }) => count.toLocaleString(), "number"],
              ]}
              rows={rejections}
              empty="No write has been refused."
            />
          </Card>
        )}
      </Loaded>
    </Page>
  );
}
