import type { JSX } from "react";
import type { Rejection } from "../../core/rejections.ts";
import { listRejections } from "../api/deployment.ts";
import { REFRESH_MS, useLoad } from "../api/load.ts";
import { useSession } from "../api/session.ts";
import { plural } from "../format.ts";
import { Badge, Card, Moment, Page, Tag } from "../ui/layout.tsx";
import { type Column, List } from "../ui/list.tsx";
import { Empty, Loaded } from "../ui/states.tsx";

const COLUMNS: Column<Rejection>[] = [
  {
    title: "Last",
    value: ({ lastAt }) => lastAt,
    cell: ({ lastAt, firstAt, count }) => (
      <>
        <Moment at={lastAt} />
        {count > 1 && (
          <small>
            since <Moment at={firstAt} />
          </small>
        )}
      </>
    ),
  },
  {
    title: "Cause",
    value: ({ code }) => code,
    isFacet: true,
    kind: "prose",
    cell: ({ code, message, requestId, expiredRows }) => (
      <>
        <Badge tone="bad">{code}</Badge>
        <p>{message}</p>
        {expiredRows && <small>{plural(expiredRows, "row")} left out in all.</small>}
        {requestId && <small>Request {requestId}</small>}
      </>
    ),
  },
  {
    title: "Sender",
    value: ({ user }) => user ?? "",
    isFacet: true,
    cell: ({ user, authenticated, address, userAgent }) => (
      <>
        <strong>{user}</strong> {!authenticated && <Tag>not logged in</Tag>}
        <small>{[address, userAgent].filter(Boolean).join(" · ")}</small>
      </>
    ),
  },
  { title: "Device", value: ({ device }) => device ?? "", kind: "code" },
  { title: "Route", value: ({ route }) => route, kind: "code", isFacet: true },
  { title: "Times", value: ({ count }) => count, kind: "number" },
];

/** What the service tells one row from another by. */
function keyOf(it: Rejection): string {
  const { code, device, column, route, user, authenticated, address, userAgent } = it;
  return JSON.stringify([
    code,
    device ?? it.message,
    column,
    route,
    user,
    authenticated,
    address,
    userAgent,
  ]);
}

export function Rejections(): JSX.Element {
  const { system } = useSession();
  const load = useLoad(["rejections"], listRejections, { everyMs: REFRESH_MS });
  return (
    <Page title="Refused writes" about="What devices were told, in case they did not listen.">
      <Card>
        <Loaded load={load}>
          {(rejections) => (
            <List
              label="Refused writes"
              columns={COLUMNS}
              rows={rejections}
              keyOf={keyOf}
              textOf={(it) => [it.message, it.address, it.userAgent, it.requestId].join(" ")}
              empty={<Empty title={`No write ${system ? "" : "of yours "}has been refused`} />}
            />
          )}
        </Loaded>
      </Card>
    </Page>
  );
}
