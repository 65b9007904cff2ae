import type { JSX } from "react";
import type { Preview, PreviewPart, PreviewTarget } from "../../../formats/preview.ts";
import { plural } from "../../format.ts";
import { Notice, Tag } from "../../ui/layout.tsx";
import { Empty } from "../../ui/states.tsx";
import { useZone } from "../../zone.ts";

const FORMATS: Readonly<Record<string, string>> = {
  csv: "CSV",
  tsfile: "TsFile",
  json: "JSON",
  "line-protocol": "Line protocol",
};

function nameOf(target: PreviewTarget): string {
  return target.model === "tree" ? target.device : `${target.database}.${target.table}`;
}

function Part({ part: { target, columns, rows } }: { part: PreviewPart }): JSX.Element {
  const zone = useZone();
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: a keyboard must be able to scroll it.
    <section className="preview" tabIndex={0} aria-label={`Preview of ${nameOf(target)}`}>
      <table>
        <caption>
          Into the {target.model === "tree" ? "device" : "table"} <strong>{nameOf(target)}</strong>
        </caption>
        <thead>
          <tr>
            <th scope="col">
              time <small>{zone.name}</small>
            </th>
            {columns.map(({ name, type, category }) => (
              <th key={name} scope="col">
                {name} <small>{category === "FIELD" ? type : category}</small>
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {Array.from(rows.entries(), ([row, [time, ...cells]]) => (
            <tr key={row}>
              <td>{zone.instant(BigInt(time as string))}</td>
              {columns.map(({ name, type }, at) => (
                <td key={name}>
                  {cells[at] === null && <span className="muted">null</span>}
                  {type === "TIMESTAMP" && cells[at] ? zone.instant(BigInt(cells[at])) : cells[at]}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </section>
  );
}

export function Warnings({ all = [] }: { all?: readonly string[] }): JSX.Element[] {
  return all.map((text) => (
    <Notice key={text} tone="warn">
      {text}
    </Notice>
  ));
}

export function Previewed({ preview }: { preview: Preview | null }): JSX.Element {
  if (!preview)
    return <Empty title="A large gzipped TsFile has no preview">Unpack it to see one.</Empty>;
  const { format, parts, moreParts, warnings } = preview;
  if (parts.length === 0) return <Empty title="The file has no rows" />;
  return (
    <>
      <h3>
        The first rows, as they will be stored <Tag>{FORMATS[format]}</Tag>
      </h3>
      <Warnings all={warnings} />
      {parts.map((part) => (
        <Part key={nameOf(part.target)} part={part} />
      ))}
      {moreParts > 0 && (
        <small>
          And at least {plural(moreParts, "other device or table", "other devices or tables")}.
        </small>
      )}
    </>
  );
}
