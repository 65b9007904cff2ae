import type { JSX } from "react";
import { useState } from "react";
import { isSecretKey } from "../../../core/attributes/mask.ts";
import type { Model } from "../../../core/tablet.ts";
import { type Attributes, useSession } from "../api.ts";
import { useAction } from "../hooks.ts";
import { Alert, Warning } from "./layout.tsx";
import { Table } from "./table.tsx";

export type Entries = readonly (readonly [key: string, value: string])[];

/** What selects everything, for a person to narrow. */
export const SELECT_ALL: Record<Model, Entries> = {
  tree: [["path", "root.**"]],
  table: [
    ["database", ".*"],
    ["table", ".*"],
  ],
};

/** Rows with no key or no value are only suggestions, unless `kept` has them so. */
export function attributesOf(entries: Entries, kept: Attributes = {}): Attributes {
  const given = entries
    .map(([key, value]) => [key.trim(), value])
    .filter(([key, value]) => key !== "" && (value !== "" || kept[key] === ""));
  const twice = given.find(([key], at) => given.findIndex(([other]) => other === key) < at);
  if (twice) throw new Error(`The attribute "${twice[0]}" is given twice. Remove one.`);
  return Object.fromEntries(given);
}

export function AttributeEditor(props: {
  section: string;
  entries: Entries;
  onChange: (entries: Entries) => void;
}): JSX.Element {
  const { section, entries, onChange } = props;
  return (
    <fieldset>
      <legend>{section}</legend>
      {entries.map(([key, value], at) => (
        <div className="pair" key={at}>
          <input
            aria-label={`${section} key ${at + 1}`}
            placeholder="key"
            value={key}
            onChange={(event) => onChange(entries.with(at, [event.currentTarget.value, value]))}
          />
          <input
            aria-label={`${section} ${key || `value ${at + 1}`}`}
            placeholder="value"
            type={(isSecretKey(key) ? "password" : "text") as "text"}
            autoComplete="new-password"
            value={value}
            onChange={(event) => onChange(entries.with(at, [key, event.currentTarget.value]))}
          />
          <button
            type="button"
            aria-label={`Remove ${key || "this attribute"}`}
            onClick={() => onChange(entries.toSpliced(at, 1))}
          >
            ×
          </button>
        </div>
      ))}
      <button type="button" className="link" onClick={() => onChange([...entries, ["", ""]])}>
        Add {section.toLowerCase()} attribute
      </button>
    </fieldset>
  );
}

interface Matches {
  readonly matches: string[];
  readonly warnings: string[];
}

/** Asked for by hand, since a discoverer's attributes make the service connect somewhere. */
export function Preview(props: {
  kind: "pipe" | "topic";
  dialect: Model;
  entries: Entries;
}): JSX.Element {
  const { kind, dialect, entries } = props;
  const { client } = useSession();
  const action = useAction();
  const [result, setResult] = useState<Matches & { entries: Entries }>();
  const preview = async (): Promise<void> => {
    setResult(undefined);
    const body = { kind, dialect, attributes: attributesOf(entries) };
    setResult({ ...(await client.request<Matches>("POST", "/v1/preview", body)), entries });
  };
  return (
    <div className="preview" aria-live="polite">
      <button type="button" aria-busy={action.isBusy} onClick={() => action.run(preview)}>
        Preview matches
      </button>
      <Alert error={action.error} />
      {result?.entries === entries && (
        <>
          <Warning text={result.warnings.join(" ")} />
          <Table
            label="Matches"
            columns={[[`${result.matches.length} matching now`, (name) => name, "code"]]}
            rows={result.matches}
            empty="Nothing matches yet. What is written later still may."
          />
        </>
      )}
    </div>
  );
}
