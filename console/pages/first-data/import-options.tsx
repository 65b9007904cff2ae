import type { JSX } from "react";
import {
  DATE_ORDERS,
  DECIMAL_MARKS,
  DST_CHOICES,
  ESCAPES,
  TIME_UNITS,
} from "../../../formats/csv/options.ts";
import { Field, Select } from "../../ui/forms.tsx";
import type { ImportOptions } from "./preview.ts";
import { setOptions } from "./upload.ts";

/** An example, or the choices. Labels are the options' own names, by which errors ask for them. */
type Inputs = Readonly<Record<string, string | readonly string[]>>;

const MAIN: Inputs = {
  database: "As the file says",
  table: "For a table's CSV",
  device: "e.g. root.farm.p1",
  timezone: "The file's, or UTC",
};

const FURTHER: Inputs = {
  tags: "e.g. site,id",
  types: "e.g. rpm:INT32",
  time: "The time column",
  precision: TIME_UNITS,
  dateOrder: DATE_ORDERS,
  dst: DST_CHOICES,
  decimal: DECIMAL_MARKS,
  delimiter: "e.g. semicolon",
  escape: ESCAPES,
  encoding: "e.g. windows-1252",
  header: "Its line",
  skip: "Lines, e.g. 2,40",
  columns: "e.g. time,level",
  null: "e.g. -9999",
  duplicates: ["last"],
  checkTimes: ["false"],
  aligned: ["true"],
};

/** The further options open when `cause` asks for one of them. */
export function OptionFields(props: {
  options: ImportOptions;
  cause?: string;
  isLocked: boolean;
}): JSX.Element {
  const { options, cause = "" } = props;
  const fields = (inputs: Inputs): JSX.Element[] =>
    Object.entries(inputs).map(([name, input]) => {
      const common = { label: name, value: options[name] ?? "" };
      const set = (value: string): void => setOptions({ ...options, [name]: value });
      return typeof input === "string" ? (
        <Field
          key={name}
          {...common}
          required={false}
          placeholder={input}
          onChange={({ target }) => set(target.value)}
        />
      ) : (
        <Select
          key={name}
          {...common}
          options={[{ value: "", title: "Default" }, ...input]}
          onChange={set}
        />
      );
    });
  const open = (details: HTMLDetailsElement | null): void => {
    if (details && Object.keys(FURTHER).some((name) => cause.includes(`${name}=`)))
      details.open = true;
  };
  return (
    <fieldset className="import-options" aria-label="Options" disabled={props.isLocked}>
      <div>{fields(MAIN)}</div>
      <details ref={open}>
        <summary>More options</summary>
        <div>{fields(FURTHER)}</div>
      </details>
    </fieldset>
  );
}
