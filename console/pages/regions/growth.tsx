import type { JSX } from "react";
import { REGIONS_PER_DATABASE_MAX } from "../../../core/limits.ts";
import { regionsFor, regionsStatement } from "../../../core/load.ts";
import { client } from "../../api/client.ts";
import { bytes, plural, sum } from "../../format.ts";
import { peakLoad, type RegionsOf } from "../../health.ts";
import { Facts, Meter } from "../../ui/figures.tsx";
import { Field, Form, type Submit } from "../../ui/forms.tsx";
import { Card } from "../../ui/layout.tsx";

export function AddRegions({ database }: { database: RegionsOf }): JSX.Element {
  const { model, name, regions } = database;
  const inUse = regions.filter(({ dropped }) => !dropped).length;
  const needed = Math.max(inUse + 1, regionsFor(peakLoad(database), inUse));
  const grow: Submit = async (field) => {
    const wanted = Number(field("count"));
    await client.sql(regionsStatement(database, wanted), { dialect: model });
    return `${name} is being given ${plural(wanted, "region")}.`;
  };
  return (
    <Form verb="Add regions" onSubmit={grow}>
      <Field
        label="Regions in all"
        name="count"
        type="number"
        min={inUse + 1}
        max={REGIONS_PER_DATABASE_MAX}
        defaultValue={needed}
        hint={`It has written to ${plural(inUse, "region")}.`}
      />
      <p>
        Some devices are copied to the new regions while writes and reads go on. The count can never
        be lowered again.
      </p>
    </Form>
  );
}

export function Growth({ database }: { database: RegionsOf }): JSX.Element | null {
  const copies = database.regions.flatMap(({ growth }) => growth ?? []);
  if (copies.length === 0) return null;
  const copied = sum(copies, (it) => it.copiedBytes);
  const total = sum(copies, (it) => it.totalBytes);
  const hasFiles = copies.every(({ stage }) => stage === "log" || stage === "waiting");
  return (
    <Card title={`Growing to ${plural(copies[0].regionCount, "region")}`} isPadded>
      <Facts
        facts={{
          "Files copied": (
            <>
              <Meter
                share={hasFiles ? 1 : Math.min(0.99, copied / Math.max(1, total))}
                tone="good"
              />{" "}
              <span className="muted">of {bytes(total)}</span>
            </>
          ),
          "Log to copy": plural(
            sum(copies, (it) => it.remainingEntries),
            "entry",
            "entries",
          ),
        }}
      />
    </Card>
  );
}
