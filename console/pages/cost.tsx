import type { JSX } from "react";
import { estimateFleet, type Fleet, ROUTES } from "../../core/cost/fleet.ts";
import type { Bill } from "../../core/cost/prices.ts";
import { NEAR_LIMIT_SHARE } from "../../core/load.ts";
import { settingsOf } from "../../core/settings.ts";
import { setParams, useChoice, useParams } from "../address.ts";
import { get } from "../api/client.ts";
import { useLoad } from "../api/load.ts";
import { count, duration, rate, sum } from "../format.ts";
import { type Figure, Figures } from "../ui/figures.tsx";
import { Field, Select } from "../ui/forms.tsx";
import { Card, Notice, Page, Tabs } from "../ui/layout.tsx";
import { List } from "../ui/list.tsx";
import { Loaded } from "../ui/states.tsx";

/** It asks every region, and changes slowly. */
const COST_REFRESH_MS = 30_000;
const SETTLED_SECONDS = 300;
const TABS = ["deployment", "fleet"] as const;
const MONEY = new Intl.NumberFormat("en", { style: "currency", currency: "USD" });
/** A model has no exact counts. */
const AMOUNT = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

const ROUTE_TITLES: Record<Fleet["route"], string> = {
  http: "HTTP",
  "http-key": "HTTP with an Idempotency-Key",
  stream: "Write stream",
  mqtt: "MQTT",
};

const INPUTS = [
  { name: "devices", label: "Devices", initial: 1000, min: 1 },
  { name: "intervalSeconds", label: "Seconds between writes", initial: 10, min: 0.001 },
  { name: "rows", label: "Rows in a write", initial: 1, min: 1 },
  { name: "values", label: "Values in a row", initial: 2, min: 1 },
  { name: "groups", label: "Consumer groups", initial: 0, min: 0 },
  { name: "pipes", label: "Pipes", initial: 0, min: 0 },
  { name: "queriesPerMinute", label: "Queries a minute", initial: 0, min: 0 },
] as const;
const INPUT_MAX = 1e9;

interface Estimate extends Bill {
  readonly regions: readonly Record<"seconds" | "requests" | "messages" | "entries", number>[];
}

function Meters({ bill, figures }: { bill: Bill; figures: readonly Figure[] }): JSX.Element {
  return (
    <>
      <Figures
        figures={[{ label: "Estimated month", value: MONEY.format(bill.dollars) }, ...figures]}
      />
      <Card>
        <List
          label="Meters"
          columns={[
            { title: "Meter", value: ({ name }) => name },
            {
              title: "Used in a month",
              value: ({ used }) => used,
              cell: ({ used }) => AMOUNT.format(used),
              kind: "number",
            },
            {
              title: "Cost",
              value: (it) => it.dollars,
              cell: (it) => MONEY.format(it.dollars),
              kind: "number",
            },
          ]}
          rows={bill.meters}
          keyOf={({ meter }) => meter}
          empty={null}
        />
      </Card>
    </>
  );
}

function Extrapolation({ regions, ...bill }: Estimate): JSX.Element {
  const seconds = Math.max(0, ...regions.map((it) => it.seconds));
  const figures = [
    { label: "Write requests a second", value: rate(sum(regions, (it) => it.requests)) },
    { label: "Messages a second", value: rate(sum(regions, (it) => it.messages)) },
    { label: "Traffic counted over", value: duration(seconds) },
  ];
  return (
    <>
      {regions.length > 0 && seconds < SETTLED_SECONDS && (
        <Notice tone="warn">
          So little time has been counted that a single burst weighs heavily.
        </Notice>
      )}
      <Meters bill={bill} figures={figures} />
    </>
  );
}

function OfDeployment(): JSX.Element {
  const load = useLoad(["cost"], (signal) => get<Estimate>("/v1/cost", signal), {
    everyMs: COST_REFRESH_MS,
  });
  return <Loaded load={load}>{(estimate) => <Extrapolation {...estimate} />}</Loaded>;
}

function OfFleet(): JSX.Element {
  const params = useParams();
  const [route, setRoute] = useChoice("route", ROUTES);
  const given = INPUTS.map((input) => ({
    ...input,
    value: Number(params.get(input.name) ?? input.initial),
  }));
  const wrong = given.find(({ value, min }) => !(value >= min && value <= INPUT_MAX));
  const fleet = { route, ...Object.fromEntries(given.map((it) => [it.name, it.value])) } as Fleet;
  const estimate = wrong ? null : estimateFleet(fleet, settingsOf({}));
  return (
    <>
      <Card isPadded>
        <div className="fleet">
          <Select
            label="They write by"
            value={route}
            options={ROUTES.map((value) => ({ value, title: ROUTE_TITLES[value] }))}
            onChange={setRoute}
          />
          {INPUTS.map(({ name, label, initial, min }) => (
            <Field
              key={name}
              label={label}
              type="number"
              step="any"
              min={min}
              required={false}
              placeholder={String(initial)}
              value={params.get(name) ?? ""}
              onChange={(event) =>
                setParams({ [name]: event.currentTarget.value }, { replace: true })
              }
            />
          ))}
        </div>
      </Card>
      {wrong && (
        <Notice tone="bad">
          {wrong.label} must be from {wrong.min} to {count(INPUT_MAX)}.
        </Notice>
      )}
      {estimate && estimate.load >= NEAR_LIMIT_SHARE && (
        <Notice tone="warn">
          One database cannot have enough regions for this fleet. Spread it over several.
        </Notice>
      )}
      {estimate && (
        <Meters
          bill={estimate}
          figures={[
            { label: "Writes a second", value: rate(fleet.devices / fleet.intervalSeconds) },
            { label: "Regions", value: count(estimate.regions) },
          ]}
        />
      )}
    </>
  );
}

export function Cost(): JSX.Element {
  const [tab] = useChoice("tab", TABS);
  return (
    <Page
      title="Cost"
      about="This is a model, not a bill: Cloudflare's list prices on Workers Paid, applied to what a local run counts for such traffic."
    >
      <Tabs
        label="What to estimate"
        param="tab"
        current={tab}
        tabs={[
          { id: "deployment", title: "If this traffic goes on" },
          { id: "fleet", title: "For a fleet that you describe" },
        ]}
      />
      {tab === "deployment" ? <OfDeployment /> : <OfFleet />}
    </Page>
  );
}
