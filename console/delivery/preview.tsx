import { type JSX, useState } from "react";
import type { MalformedName } from "../../core/discovery/names.ts";
import { messageOf } from "../../core/errors.ts";
import type { Model } from "../../core/tablet.ts";
import { client } from "../api/client.ts";
import { checkSession } from "../api/load.ts";
import { plural } from "../format.ts";
import { Button } from "../ui/button.tsx";
import { Notice } from "../ui/layout.tsx";
import { List } from "../ui/list.tsx";
import { Empty } from "../ui/states.tsx";
import { attributesOf, type Entries } from "./attributes.tsx";

interface Half {
  readonly dialect: Model;
  readonly matches: readonly string[];
  readonly malformed: readonly MalformedName[];
  readonly warnings: readonly string[];
}

interface PreviewProps {
  kind: "pipe" | "topic";
  dialect: Model;
  entries: Entries;
}

async function halvesOf({ kind, dialect, entries }: PreviewProps): Promise<Half[]> {
  const body = { kind, dialect, attributes: attributesOf(entries) };
  const reply = await client.request<Half & { otherHalf?: Half }>("POST", "/v1/preview", body);
  return [{ ...reply, dialect }, ...(reply.otherHalf ? [reply.otherHalf] : [])];
}

function Matches({ halves }: { halves: readonly Half[] }): JSX.Element {
  const warnings = halves.flatMap(({ warnings, malformed }) => [
    ...warnings,
    ...malformed.map(({ name, reason }) => `${name}: ${reason}`),
  ]);
  const counts = halves.map(({ dialect, matches }) =>
    dialect === "tree"
      ? `${plural(matches.length, "series", "series")} in the tree dialect`
      : `${plural(matches.length, "table")} in the table dialect`,
  );
  return (
    <>
      <p role="status">It would select {counts.join(", and ")}.</p>
      {Array.from(new Set(warnings), (warning) => (
        <Notice key={warning} tone="warn">
          {warning}
        </Notice>
      ))}
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: a keyboard must be able to scroll it. */}
      <section className="card matches" aria-label="Preview" tabIndex={0}>
        <List
          id="matches"
          label="Matches"
          columns={[
            { title: "Name", value: ({ name }) => name, kind: "code" },
            { title: "Dialect", value: ({ dialect }) => dialect },
          ]}
          rows={halves.flatMap(({ dialect, matches }) =>
            matches.map((name) => ({ dialect, name })),
          )}
          keyOf={({ dialect, name }) => `${dialect} ${name}`}
          empty={<Empty title="Nothing matches yet">What is written later still may.</Empty>}
        />
      </section>
    </>
  );
}

/** Asked for by hand, since a discoverer's attributes make the service connect somewhere. */
export function Preview(props: PreviewProps): JSX.Element {
  const [asked, setAsked] = useState<{ of: Entries; halves?: Half[]; failure?: string }>();
  const of = props.entries;
  // An answer for attributes that have been edited since would be false.
  const current = asked?.of === of ? asked : undefined;
  const isBusy = current !== undefined && !current.halves && !current.failure;
  const ask = async (): Promise<void> => {
    if (isBusy) return;
    setAsked({ of });
    const answer = await halvesOf(props).then(
      (halves) => ({ halves }),
      (error) => {
        checkSession(error);
        return { failure: messageOf(error) };
      },
    );
    setAsked((now) => (now?.of === of ? { of, ...answer } : now));
  };
  return (
    <div className="stack">
      <div className="actions">
        <Button icon="search" isBusy={isBusy} onClick={ask}>
          Preview matches
        </Button>
      </div>
      {current?.failure && <Notice tone="bad">{current.failure}</Notice>}
      {current?.halves && <Matches halves={current.halves} />}
    </div>
  );
}
