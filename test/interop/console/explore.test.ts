import type { Browser, Page } from "playwright-core";
import { afterAll, beforeAll, expect, test } from "vitest";
import { Headrace } from "../../../clients/typescript/index.ts";
import { loadReadings } from "../../../console/pages/explore/points.ts";
import { tableSource } from "../../../console/pages/explore/table-source.ts";
import { treeSource } from "../../../console/pages/explore/tree-source.ts";
import { askerOf } from "../../../console/pages/sql/run.ts";
import { quoteName } from "../../../core/statement/spelling.ts";
import { ALL_TIME } from "../../../core/time.ts";
import { type Service, startService } from "../../support/service.ts";
import {
  AWKWARD,
  expectAccessible,
  launchChromium,
  logIn,
  openConsole,
  openTab,
  press,
  sees,
} from "./browser.ts";

/** 2020-01-01, long before any range that ends now. */
const START = 1_577_836_800_000;
const POINTS = 30_000;

let service: Service;
let browser: Browser;

function column(name, type, values, category = "FIELD") {
  return { name, type, category, values };
}

beforeAll(async () => {
  [service, browser] = await Promise.all([startService(), launchChromium()]);
  const steps = Array.from({ length: POINTS }, (_, at) => at).filter(
    (at) => at < 20_000 || at > 23_000,
  );
  const timestamps = steps.map((at) => START + at * 1000);
  const rpm = column(
    "rpm",
    "DOUBLE",
    steps.map((at) =>
      at === 12_345 ? 9000 : 1500 + Math.round(400 * Math.sin(at / 900)) + (at % 50),
    ),
  );
  const state = column(
    "state",
    "TEXT",
    steps.map((at) => (at % 5000 === 0 ? `step ${at}` : null)),
  );
  const ids = Array.from({ length: 120 }, (_, at) => `p${String(at).padStart(3, "0")}`);
  const one = { timestamps: [START], columns: [column("rpm", "DOUBLE", [7])] };
  const plant = { model: "table", database: "plant", table: "pumps" };
  await service.write(
    { model: "tree", device: "root.farm.main", timestamps, columns: [rpm, state] },
    ...ids.map((id) => ({ model: "tree", device: `root.farm.${id}`, ...one })),
    {
      model: "tree",
      device: `root.farm.${quoteName(AWKWARD, "tree")}`,
      ...one,
      columns: [column("select", "INT64", [2n ** 63n - 1n])],
    },
    { model: "tree", device: "root.solo", ...one },
    {
      ...plant,
      timestamps,
      columns: [
        column(
          "id",
          "STRING",
          steps.map(() => AWKWARD),
          "TAG",
        ),
        rpm,
      ],
    },
    {
      ...plant,
      timestamps: ids.map(() => START),
      columns: [
        column("id", "STRING", ids, "TAG"),
        column(
          "rpm",
          "DOUBLE",
          ids.map(() => 7),
        ),
      ],
    },
    { ...plant, table: "untagged", ...one },
  );
  await service.table("CREATE VIEW farm (id TAG, rpm DOUBLE) AS root.farm.**", "plant");
  for (const sql of [
    "CREATE DATABASE root.void",
    "CREATE USER reader 'reader password'",
    "GRANT READ_DATA ON root.solo.** TO USER reader",
    "GRANT READ_SCHEMA ON root.farm.** TO USER reader",
  ])
    await service.tree(sql);
});
afterAll(() => Promise.all([browser?.close(), service?.stop()]));

const explore = (params) => `${service.url}/#/explore?${new URLSearchParams(params)}`;
const paramsOf = (page: Page) => Object.fromEntries(new URLSearchParams(page.url().split("?")[1]));
const device = (page: Page, name) =>
  page.getByRole("list", { name: "Devices" }).getByRole("link", { name, exact: true });
const heading = (page: Page, name) => page.getByRole("heading", { name }).waitFor();

/** Reads the legend at each point, as someone at a keyboard would, until it says `text`. */
async function stepTo(page: Page, text: string): Promise<void> {
  await page.getByRole("application", { name: "Chart of rpm" }).focus();
  for (let step = 0; step < 30 && !(await page.getByText(text).first().isVisible()); step++)
    await page.keyboard.press("ArrowRight");
  await sees(page, text);
}

async function showRange(page: Page, from: string, to: string): Promise<void> {
  await page.getByLabel("From", { exact: true }).fill(from);
  await page.getByLabel("To", { exact: true }).fill(to);
  await page.keyboard.press("Enter");
}

test("a tree device is found, charted over its own years, and zoomed, and Back follows the address", async () => {
  const page = await openConsole(
    browser,
    explore({ database: "root.farm", device: "root.farm.main" }),
  );
  await sees(page, "26,999 points, as the mean and the range of each 1 min");
  await sees(page, "1–50 of 122");
  expect(await page.getByLabel("From", { exact: true }).inputValue()).toBe("2020-01-01 00:00:00");
  await sees(page.getByRole("grid", { name: "Values of state" }), "step 25000");
  await expectAccessible(page, "explore");

  // The spike is one point of 3,600, in the third of 360 windows.
  await showRange(page, "2020-01-01 03:25:20", "2020-01-01 04:25:19");
  await sees(page, "3,600 points, as the mean and the range of each 10 s");
  await stepTo(page, "to 9000)");
  const { x, y, width } = await page.locator(".u-over").boundingBox();
  await page.mouse.move(x + width / 2, y + 50);
  await page.mouse.down();
  await page.mouse.move(x + width * 0.75, y + 50, { steps: 3 });
  await page.mouse.up();
  await sees(page, /^\d{3} points\.$/);
  await showRange(page, "2021-01-01", "soon");
  await sees(page, "Write a time as");
  await showRange(page, "2021-01-01", "2021-01-02");
  await page.getByRole("button", { name: "Show all data" }).first().click();

  await press(page, "Next page of devices");
  await device(page, "p069").press("ArrowDown");
  await page.keyboard.press("Enter");
  await heading(page, "root.farm.p070");
  await page.getByLabel("Search devices").fill("onerror");
  await device(page, quoteName(AWKWARD, "tree")).click();
  await heading(page, "select INT64");
  await page.getByRole("link", { name: "Tables" }).click();
  await sees(page, "9223372036854775807");
  await page.goBack();
  await page.goBack();
  await heading(page, "root.farm.p070");
  await page.reload();
  await heading(page, "root.farm.p070");
  expect(paramsOf(page)).toEqual({ database: "root.farm", device: "root.farm.p070", q: "onerror" });
});

test("a table's devices are searched and compared, as are those of a view and of a table without tags", async () => {
  const page = await openConsole(browser, explore({ database: "plant", table: "pumps" }));
  await sees(page, "26,999 points, as the mean");
  expect(paramsOf(page).device).toBe(JSON.stringify([AWKWARD]));
  await page.getByLabel("Search devices").fill("P11");
  await page.getByLabel("Compare p119").check();
  await sees(page, "27,000 points, as the mean");
  expect(
    await page.getByRole("list", { name: "Legend" }).getByRole("button").allInnerTexts(),
  ).toEqual([AWKWARD, "p119"]);
  await expectAccessible(page, "explore-table");
  await page.getByRole("link", { name: "Open in SQL" }).click();
  await sees(page, /^451 rows in/);
  await page.goBack();
  await page.getByLabel("Search devices").fill("' OR 1=1 --");
  await sees(page, "Nothing matches the search");
  await page.getByLabel("Table", { exact: true }).selectOption("untagged");
  await sees(page, "1 point.");
  await page.getByLabel("Table", { exact: true }).selectOption("farm");
  await device(page, "main").click();
  await sees(page, "26,999 points, as the mean");
});

test("loading, empty, forbidden and failed each say what they are", async () => {
  const page = await openConsole(browser, explore({ database: "root.solo" }));
  await sees(page, "1 point.");
  await page.getByLabel("Database").selectOption("root.void");
  await sees(page, "No devices yet");
  await page.goto(explore({ database: "root.gone" }));
  await sees(page, 'There is no database "root.gone"');
  await page.goto(
    explore({ database: "root.farm", device: "root.farm.* ; DROP DATABASE root.farm" }),
  );
  await sees(page, "is not a legal path");

  const held = [];
  await page.route("**/v1/sql", (route) => held.push(route));
  await page.goto(explore({ database: "root.farm", page: "3" }));
  await sees(page, "Loading…");
  await service.failRpc({ className: "Region", kind: "overloaded", times: 1000 });
  await page.unrouteAll();
  await Promise.all(held.map((route) => route.continue().catch(() => {})));
  await sees(page, "This could not be loaded");
  expect(await page.getByText("No devices yet").count()).toBe(0);
  await service.clearFaults();
  await press(page, "Try again");
  await sees(page, "101–122 of 122");

  const reader = await logIn(
    await openTab(browser, explore({ database: "root.solo" })),
    "reader",
    "reader password",
  );
  await sees(reader, "takes the READ_SCHEMA privilege on root.solo.**");
  await reader.goto(explore({ database: "root.farm", device: "root.farm.main" }));
  await sees(reader, "takes the READ_DATA privilege on root.farm.main.rpm");
});

test.for([
  ["all of time", ALL_TIME, 26_999n],
  ["ends that are no round times", { start: -7n, end: BigInt(START + 12_345_000) }, 12_346n],
])("windows over %s keep every point and the spike", async ([, range, count]) => {
  const ask = askerOf(new Headrace({ url: service.url, password: "root" }));
  const columns = [column("id", "STRING", [], "TAG"), column("rpm", "DOUBLE", [])];
  for (const [source, name] of [
    [treeSource("root.farm", "root"), "root.farm.main"],
    [tableSource("plant", { name: "pumps", isView: false }, columns), JSON.stringify([AWKWARD])],
  ]) {
    const clock = { precision: "ms", zone: "UTC" };
    const readings = await loadReadings(ask, source, { device: name, name: "rpm", range, clock });
    const { time, spread } = readings.points.at(-1);
    expect([readings.count, spread[1], time <= range.end]).toEqual([count, 9000, true]);
  }
});
