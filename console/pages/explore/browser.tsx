/** The lists of devices and of series. The service searches and pages both. */
import { type JSX, type KeyboardEvent, type ReactNode, useEffect } from "react";
import { href, type Params, setParams, useParams } from "../../address.ts";
import { client } from "../../api/client.ts";
import { type Load, useLoad } from "../../api/load.ts";
import { count } from "../../format.ts";
import { Button } from "../../ui/button.tsx";
import { Search as SearchBox } from "../../ui/forms.tsx";
import { Card, Tag } from "../../ui/layout.tsx";
import { useIsSettled } from "../../ui/settled.ts";
import { Empty, Loaded } from "../../ui/states.tsx";
import { toast } from "../../ui/toasts.tsx";
import { type Ask, askerOf } from "../sql/run.ts";
import { DEVICES_MAX, devicesParams, SERIES_MAX, searchOf, toggled } from "./selection.ts";
import { type Found, PAGE_ITEMS, type Search, type Series, type Source } from "./source.ts";

export function useFound<Item>(
  key: readonly string[],
  search: Search,
  find: (ask: Ask, search: Search) => Promise<Found<Item>>,
): Load<Found<Item>> {
  const enabled = useIsSettled(search.text);
  return useLoad([...key, search], (signal) => find(askerOf(client, signal), search), { enabled });
}

interface ListingProps<Item> {
  /** "Devices" or "Series". */
  title: string;
  prefix: string;
  load: Load<Found<Item>>;
  total?: bigint;
  empty: ReactNode;
  isChosen: (item: Item) => boolean;
  children: (item: Item, tabIndex: number) => JSX.Element;
}

/** Tab stops at one row of a list, and the arrow keys go to the same control of the others. */
function moveFocus(event: KeyboardEvent<HTMLElement>): void {
  const by = { ArrowUp: -1, ArrowDown: 1 }[event.key];
  if (!by) return;
  event.preventDefault();
  const target = event.target as HTMLElement;
  const controls = [...event.currentTarget.querySelectorAll<HTMLElement>(target.tagName)];
  controls[controls.indexOf(target) + by]?.focus();
}

function Listing<Item>(props: ListingProps<Item>): JSX.Element {
  const { title, prefix, load } = props;
  const params = useParams();
  const { text, page } = searchOf(params, prefix);
  const before = (page - 1) * PAGE_ITEMS;
  const { items = [], hasMore = false } = load.data ?? {};
  const entry = Math.max(0, items.findIndex(props.isChosen));
  const total = hasMore ? props.total : before + items.length;
  const pages = total === undefined ? undefined : Math.ceil(Number(total) / PAGE_ITEMS);
  const turnTo = (to: number): void => setParams({ [`${prefix}page`]: to > 1 ? to : null });
  const turn = (
    icon: "left" | "right",
    name: string,
    to: number,
    isPossible: boolean,
  ): JSX.Element => (
    <Button
      kind="quiet"
      icon={icon}
      aria-label={`${name} page of ${title.toLowerCase()}`}
      aria-disabled={!isPossible}
      onClick={() => isPossible && turnTo(to)}
    />
  );
  const nothing = (): ReactNode => {
    if (page === 1) return text ? <Empty title="Nothing matches the search" /> : props.empty;
    return (
      <Empty title="The list ends before this page">
        <Button onClick={() => turnTo(1)}>Go to the first page</Button>
      </Empty>
    );
  };
  return (
    <Card title={title}>
      <div className="toolbar">
        <SearchBox
          label={`Search ${title.toLowerCase()}`}
          value={params.get(`${prefix}q`) ?? ""}
          onChange={(q) =>
            setParams({ [`${prefix}q`]: q, [`${prefix}page`]: null }, { replace: true })
          }
        />
      </div>
      <div className="choices" key={page}>
        <Loaded load={load}>
          {() =>
            items.length === 0 ? (
              nothing()
            ) : (
              <ul aria-label={title} onKeyDown={moveFocus}>
                {items.map((item, at) => props.children(item, at === entry ? 0 : -1))}
              </ul>
            )
          }
        </Loaded>
      </div>
      {(page > 1 || hasMore) && (
        <div className="pager">
          <span className="muted">
            {items.length > 0 && `${count(before + 1)}–${count(before + items.length)}`}
            {items.length > 0 && total !== undefined && ` of ${count(total)}`}
          </span>
          {turn("left", "Previous", page - 1, page > 1)}
          <input
            key={page}
            inputMode="numeric"
            aria-label={`Page of ${title.toLowerCase()}`}
            defaultValue={page}
            onKeyDown={({ key, currentTarget: { value } }) => {
              const to = Number.parseInt(value, 10);
              if (key === "Enter" && to > 0) turnTo(Math.min(to, pages ?? to));
            }}
          />
          {turn("right", "Next", page + 1, hasMore)}
        </div>
      )}
    </Card>
  );
}

export function Devices({
  source,
  chosen,
}: {
  source: Source;
  chosen: readonly string[];
}): JSX.Element {
  const params = useParams();
  const search = searchOf(params);
  const load = useFound(["devices", source.id], search, source.devices);
  // Counting reads them all, so a page does not wait for it.
  const total = useLoad(
    ["device count", source.id, search.text],
    (signal) => source.countDevices(askerOf(client, signal), search.text),
    { enabled: load.data?.hasMore === true },
  );
  const first = chosen.length === 0 ? load.data?.items[0] : undefined;
  useEffect(() => {
    if (first !== undefined) setParams({ device: first }, { replace: true });
  }, [first]);
  const alone = (device: string): Params => ({
    ...Object.fromEntries(params),
    ...devicesParams([device]),
    // A table's devices all have the same series, and those of a tree need not.
    ...(source.dialect === "tree" && { series: null, "series.q": null, "series.page": null }),
  });
  const compare = (device: string): void => {
    const next = toggled(chosen, device);
    if (next.length > DEVICES_MAX)
      toast("warn", `A chart compares at most ${DEVICES_MAX} devices.`);
    else if (next.length > 0) setParams(devicesParams(next));
  };
  const empty = (
    <Empty title="No devices yet">
      <a href={href("/add-data")}>Add data</a>
    </Empty>
  );
  return (
    <Listing
      title="Devices"
      prefix=""
      load={load}
      total={total.data}
      isChosen={(it) => chosen.includes(it)}
      empty={empty}
    >
      {(device, tabIndex) => (
        <li key={device}>
          <input
            type="checkbox"
            aria-label={`Compare ${source.labelOf(device)}`}
            title="Compare"
            tabIndex={tabIndex}
            checked={chosen.includes(device)}
            onChange={() => compare(device)}
          />
          <a
            href={href("/explore", alone(device))}
            aria-current={chosen.includes(device)}
            tabIndex={tabIndex}
          >
            {source.labelOf(device)}
          </a>
        </li>
      )}
    </Listing>
  );
}

export function SeriesList(props: {
  load: Load<Found<Series>>;
  chosen: readonly string[];
}): JSX.Element {
  const { load, chosen } = props;
  const choose = (name: string): void => {
    const next = toggled(chosen, name);
    if (next.length > SERIES_MAX) toast("warn", `At most ${SERIES_MAX} series are shown at once.`);
    else setParams({ series: JSON.stringify(next) });
  };
  return (
    <Listing
      title="Series"
      prefix="series."
      isChosen={({ name }) => chosen.includes(name)}
      load={load}
      empty={<Empty title="No series" />}
    >
      {({ name, type }, tabIndex) => (
        <li key={name}>
          <label>
            <input
              type="checkbox"
              tabIndex={tabIndex}
              checked={chosen.includes(name)}
              onChange={() => choose(name)}
            />
            <span>{name}</span>
            <Tag>{type}</Tag>
          </label>
        </li>
      )}
    </Listing>
  );
}
