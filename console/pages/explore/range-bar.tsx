import { type JSX, useState } from "react";
import type { TimeRange } from "../../../core/time.ts";
import { setParams } from "../../address.ts";
import { refresh } from "../../api/load.ts";
import { ZoomButtons } from "../../chart/zoom-buttons.tsx";
import { Button } from "../../ui/button.tsx";
import { Select } from "../../ui/forms.tsx";
import { Notice } from "../../ui/layout.tsx";
import { useZone } from "../../zone.ts";
import { RECENT, rangeParams, type Selection, ticksIn } from "./selection.ts";

export function showRange(range: TimeRange | null): void {
  setParams(rangeParams(range));
}

/** `range` is what the selection comes to, once that is known. */
export function RangeBar({
  selection,
  range,
}: {
  selection: Selection;
  range: TimeRange | null;
}): JSX.Element {
  const zone = useZone();
  const shown = [range?.start, range?.end].map((time) =>
    time === undefined ? "" : zone.instant(time).replace(/\.0+$|(\.\d*?[1-9])0+$/, "$1"),
  );
  // What was typed counts only for as long as the range is the one that it was typed over.
  const [edit, setEdit] = useState<{ over: string; texts: string[]; fault?: string }>();
  const { texts, fault } = edit?.over === shown.join() ? edit : { texts: shown, fault: undefined };
  const isEdited = texts !== shown;
  const apply = (): void => {
    // In the hour that clocks repeat, text that was left alone could be read as the other one.
    const [start, end] = [range?.start, range?.end].map((was, at) =>
      texts[at] === shown[at]
        ? (was ?? null)
        : (zone.parse(texts[at]) ?? ticksIn(texts[at].trim())),
    );
    const refuse = (why: string): void => setEdit({ over: shown.join(), texts, fault: why });
    if (start === null || end === null)
      refuse("Write a time as 2026-01-02 or 2026-01-02 03:04:05.");
    else if (start >= end) refuse("The range must start before it ends.");
    else {
      setEdit(undefined);
      showRange({ start, end });
    }
  };
  const presets = [
    { value: "", title: "All data" },
    ...Array.from(RECENT, ([value, [title]]) => ({ value, title })),
    ...(selection.range ? [{ value: "custom", title: "Custom" }] : []),
  ];
  return (
    <>
      <form
        className="range-bar"
        aria-label="Time range"
        onSubmit={(event) => {
          event.preventDefault();
          if (isEdited) apply();
          else void refresh();
        }}
      >
        <Select
          isInline
          label="Range"
          value={selection.range ? "custom" : (selection.last ?? "")}
          options={presets}
          onChange={(last) => setParams(rangeParams(null, last))}
        />
        <div className="ends">
          {["From", "To"].map((name, at) => (
            <input
              key={name}
              aria-label={name}
              placeholder={name}
              title={`${name}, in ${zone.name}`}
              spellCheck={false}
              value={texts[at]}
              onChange={({ target }) =>
                setEdit({ over: shown.join(), texts: texts.with(at, target.value) })
              }
            />
          ))}
        </div>
        <ZoomButtons range={range} onChange={showRange} />
        <Button
          type="submit"
          kind={isEdited ? "primary" : undefined}
          icon={isEdited ? "check" : "refresh"}
          title={isEdited ? "Apply" : "Refresh"}
          aria-label={isEdited ? "Apply" : "Refresh"}
        />
      </form>
      {fault && <Notice tone="bad">{fault}</Notice>}
    </>
  );
}
