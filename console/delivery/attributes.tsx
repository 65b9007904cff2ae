import type { JSX } from "react";
import type { Attributes } from "../../core/attributes/keys.ts";
import { isSecretKey } from "../../core/attributes/mask.ts";
import type { Model } from "../../core/tablet.ts";
import { Button } from "../ui/button.tsx";

export type Entries = readonly (readonly [key: string, value: string])[];

/** What selects everything, for a person to narrow. */
export const SELECT_ALL: Record<Model, Entries> = {
  tree: [["path", "root.**"]],
  table: [
    ["database", ".*"],
    ["table", ".*"],
  ],
};

/** Leaves out what the service sets by itself. */
export function ownEntries(attributes: Attributes): Entries {
  return Object.entries(attributes).filter(([key]) => !key.startsWith("__system."));
}

/** Rows with no key or no value are only suggestions, unless `kept` has them so. */
export function attributesOf(entries: Entries, kept: Attributes = {}): Attributes {
  const given = entries
    .map(([key, value]) => [key.trim(), value])
    .filter(([key, value]) => key !== "" && (value !== "" || kept[key] === ""));
  const twice = given.find(([key], at) => given.findIndex(([other]) => other === key) < at);
  if (twice) throw new Error(`The attribute "${twice[0]}" is given twice. Remove one.`);
  return Object.fromEntries(given);
}

export function attributesText(attributes: Attributes): string {
  return ownEntries(attributes)
    .map((entry) => entry.join("="))
    .join(" ");
}

export function AttributeList({ attributes }: { attributes: Attributes }): JSX.Element {
  const entries = ownEntries(attributes);
  if (entries.length === 0) return <span className="muted">The defaults</span>;
  return (
    <ul className="code">
      {entries.map(([key, value]) => (
        <li key={key}>
          <span className="muted">{key}=</span>
          {value}
        </li>
      ))}
    </ul>
  );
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
            autoCapitalize="off"
            spellCheck={false}
            value={key}
            onChange={(event) => onChange(entries.with(at, [event.currentTarget.value, value]))}
          />
          <input
            aria-label={`${section} ${key || `value ${at + 1}`}`}
            placeholder="value"
            type={isSecretKey(key) ? "password" : "text"}
            autoComplete="new-password"
            autoCapitalize="off"
            spellCheck={false}
            value={value}
            onChange={(event) => onChange(entries.with(at, [key, event.currentTarget.value]))}
          />
          <Button
            kind="quiet"
            icon="close"
            aria-label={`Remove ${key || "this attribute"}`}
            onClick={() => onChange(entries.toSpliced(at, 1))}
          />
        </div>
      ))}
      <div className="actions">
        <Button kind="quiet" icon="plus" onClick={() => onChange([...entries, ["", ""]])}>
          Add a {section.toLowerCase()} attribute
        </Button>
      </div>
    </fieldset>
  );
}
