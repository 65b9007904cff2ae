import type { JSX } from "react";
import type { Rejection } from "../../../core/rejections.ts";
import { href } from "../../address.ts";
import { useSession } from "../../api/session.ts";
import { plural } from "../../format.ts";
import {
  byUrgency,
  databaseTroubles,
  followerTroubles,
  pipeTroubles,
  subscriptionTroubles,
  type Trouble,
} from "../../health.ts";
import { followerLink, pipeLink, regionsLink, subscriptionLink } from "../../links.ts";
import { Name, StateBadge } from "../../ui/figures.tsx";
import { Card, Notice } from "../../ui/layout.tsx";
import { type Column, List } from "../../ui/list.tsx";
import type { Survey } from "./survey.ts";

const RECENT_MS = 3_600_000;
const PAGE_ROWS = 10;

interface Item extends Trouble {
  readonly name: string;
  readonly kind: string;
  readonly href: string;
}

function refusals(rejections: readonly Rejection[]): Item[] {
  const recent = rejections.filter(({ lastAt }) => lastAt > Date.now() - RECENT_MS);
  return Array.from(new Set(recent.map(({ code }) => code)), (code) => {
    const [latest, ...others] = recent.filter((it) => it.code === code);
    const link = href("/rejections", { cause: code });
    return {
      state: code === "OVERLOADED" ? "Overloaded" : "Refused",
      name: code,
      kind: "writes",
      href: link,
      cause: `${latest.message}${others.length > 0 ? ` And ${plural(others.length, "other case")} in the last hour.` : ""}`,
      remedy: ["Find the sender", link],
    };
  });
}

function itemsOf({
  databases,
  pipes,
  subscriptions,
  followers,
  rejections,
  unread,
}: Survey): Item[] {
  const about = (troubles: Trouble[], name: string, kind: string, href: string): Item[] =>
    troubles.map((trouble) => ({ ...trouble, name, kind, href }));
  const items = [
    ...unread.flatMap(({ page, path, cause }) =>
      about(
        [
          {
            state: "Failing",
            cause: `It could not be read. ${cause}`,
            remedy: ["Try its page", href(path)],
          },
        ],
        page,
        "status",
        href(path),
      ),
    ),
    ...databases.flatMap((it) =>
      about(databaseTroubles(it), it.name, `${it.model} database`, regionsLink(it)),
    ),
    ...pipes.flatMap((it) => about(pipeTroubles(it), it.name, `${it.dialect} pipe`, pipeLink(it))),
    ...subscriptions.flatMap((it) =>
      about(subscriptionTroubles(it), it.group, `group on ${it.topic}`, subscriptionLink(it)),
    ),
    ...followers.flatMap((it) => {
      const { kind, name, dialect } = it.owner;
      // A pipe tells of its discovery's failure by itself.
      const troubles = followerTroubles(it).filter(
        ({ state }) => kind === "topic" || state !== "Failing",
      );
      return about(troubles, name, `${dialect} ${kind}`, followerLink(name));
    }),
    ...refusals(rejections),
  ];
  return byUrgency(items, ({ state }) => state);
}

const COLUMNS: Column<Item>[] = [
  {
    title: "State",
    value: ({ state }) => state,
    cell: ({ state }) => <StateBadge state={state} />,
    isFacet: true,
  },
  {
    title: "What",
    value: ({ name }) => name,
    cell: (it) => <Name href={it.href} name={it.name} tag={it.kind} />,
  },
  { title: "Why", value: ({ cause }) => cause, kind: "prose" },
  {
    title: "Remedy",
    kind: "actions",
    cell: ({ remedy: [title, href] }) => (
      <a className="button" href={href}>
        {title}
      </a>
    ),
  },
];

export function Attention({ survey }: { survey: Survey }): JSX.Element {
  const { system } = useSession();
  const items = itemsOf(survey);
  if (items.length === 0) {
    return (
      <Notice tone="good">
        <strong>Nothing needs attention.</strong> Nothing{system ? "" : " that you may see"} is
        failing, parked, behind, overloaded or diverged.
      </Notice>
    );
  }
  return (
    <Card title="Needs attention">
      <List
        label="Troubles"
        columns={COLUMNS}
        rows={items}
        pageRows={PAGE_ROWS}
        keyOf={({ state, kind, href }) => `${state} ${kind} ${href}`}
        textOf={({ kind }) => kind}
        empty={null}
      />
    </Card>
  );
}
