import { readFile } from "node:fs/promises";
import type { Browser, Page } from "playwright-core";
import { afterAll, beforeAll, expect, test } from "vitest";
import { eventually, type Service, startService } from "../../support/service.ts";
import { expectAccessible, launchChromium, openConsole, press, sees, visit } from "./browser.ts";

let service: Service;
let browser: Browser;

beforeAll(async () => {
  // So that only the console's own request makes a slow reply start.
  const vars = { HEADRACE_TUNING: '{"wholeReplyMs":200000}' };
  [service, browser] = await Promise.all([startService({ vars }), launchChromium()]);
  const rows = Array.from({ length: 180 }, (_, at) => at)
    .filter((at) => at % 3 !== 1 || at < 60 || at > 100)
    .map(
      (at) =>
        `(${1767225600000 + at * 20_000}, 'p${at % 3}', ${(at % 3) * 300 + Math.round(100 * Math.sin(at / 15))}, 9007199254740993, '=1+${at % 2}')`,
    );
  for (const sql of [
    "CREATE DATABASE plant",
    "CREATE TABLE pumps (id TAG, rpm INT32, starts INT64, note STRING)",
    `INSERT INTO pumps VALUES ${rows}`,
  ])
    await service.table(sql, "plant");
  await service.tree(
    "INSERT INTO root.farm.north.p1(time, speed) VALUES (-9223372036854775808, -1e300), (1, 1e300)",
  );
  const timestamps = Array.from({ length: 30_000 }, (_, at) => at);
  const columns = [{ name: "note", type: "TEXT", values: timestamps.map(() => "x") }];
  await service.write({ model: "table", database: "plant", table: "big", timestamps, columns });
});
afterAll(() => Promise.all([browser?.close(), service?.stop()]));

const address = (params) => `${service.url}/#/sql?${new URLSearchParams(params)}`;
const editor = (page: Page) => page.getByRole("textbox", { name: "Statement" });
const holds = (page: Page, text: string) =>
  eventually(async () => expect(await editor(page).innerText()).toBe(text));

async function run(page: Page, sql: string): Promise<void> {
  await editor(page).press("Control+a");
  await page.keyboard.insertText(sql);
  await page.keyboard.press("Control+Enter");
}

async function complete(page: Page, typed: string, option: string): Promise<void> {
  await page.keyboard.insertText(typed);
  await page.getByRole("listbox").getByRole("option").filter({ hasText: option }).first().click();
}

test("a query is completed, marked where it is wrong, charted by device, and downloaded", async () => {
  const page = await openConsole(browser, address({}));
  await editor(page).focus();
  await complete(page, "SELECT * FROM root.farm.n", "root.farm.north.p1");
  await press(page, "Run");
  await sees(page, "-9223372036854775808");

  for (const [low, high] of [
    ["-1.7e308", "1.7e308"],
    ["1e18", "1000000000000000256.0"],
    ["5e-324", "1e-323"],
  ]) {
    await run(
      page,
      `SELECT CASE WHEN speed < 0 THEN ${low} ELSE ${high} END AS v FROM root.farm.**`,
    );
    await sees(page.getByRole("grid"), String(Number(high)));
  }
  await page.getByRole("list", { name: "Legend" }).getByRole("button").click();
  await page.getByRole("button", { name: "v", exact: true, pressed: false }).waitFor();

  await run(page, "USE plant; SET TIME ZONE 'Asia/Kolkata'");
  await sees(page, "The database is now plant.");
  await sees(page, "Times in Asia/Kolkata");
  await run(page, "SHOW TABLES;\nSELECT id, rmp FROM pumps");
  await sees(
    page.getByRole("alert"),
    /Line 2, column 12: There is no column "rmp".* 1 statement before it succeeded/,
  );
  expect(await page.locator(".cm-lintRange-error").innerText()).toBe("rmp");
  await expectAccessible(page, "sql-error");
  await editor(page).press("Control+a");
  await complete(page, "SELECT time, id, note, rpm FROM pu", "pumps");
  await page.keyboard.insertText(" ORDER BY time ");
  await page.keyboard.press("Control+Enter");
  await sees(page, /^166 rows in/);
  const legend = page.getByRole("list", { name: "Legend" }).getByRole("button");
  expect(await legend.allInnerTexts()).toEqual(["p0 · rpm", "p1 · rpm", "p2 · rpm"]);
  await sees(page.getByRole("grid"), "2026-01-01 05:30:00.000");
  await expectAccessible(page, "sql");
  await press(page, "Explain");
  await sees(page, "Scan plant.pumps");

  await run(page, "SELECT time, rpm FROM pumps");
  await sees(page, "cannot be told apart, so no line joins them. Select id too");
  await run(page, "SELECT time, starts, note FROM pumps LIMIT 1");
  const [download] = await Promise.all([
    page.waitForEvent("download"),
    press(page, "Download CSV"),
  ]);
  expect(await readFile(await download.path(), "utf8")).toBe(
    `\ufefftime,starts,note\n2026-01-01T05:30:00.000+05:30,9007199254740993,"'=1+0"\n`,
  );
});

test("the address and the history keep statements, but run no change and hold no password", async () => {
  const plant = { dialect: "table", database: "plant", run: "1" };
  const page = await openConsole(browser, address({ ...plant, sql: "SELECT count(*) FROM pumps" }));
  await sees(page.getByRole("grid"), "166");
  const sent = [];
  page.on("request", (request) => sent.push(request.postData()));
  for (const sql of [
    "DROP TABLE pumps",
    "SELECT 1; DROP TABLE pumps",
    "INSERT INTO pumps SELECT * FROM pumps",
  ]) {
    await page.goto(address({ ...plant, sql }));
    await holds(page, sql);
  }
  await run(page, "SHOW TABLES");
  await sees(page.getByRole("grid"), "pumps");
  expect(sent.filter((body) => /DROP|INSERT/.test(body))).toEqual([]);

  await run(page, "CREATE USER bob 'hunter2 hunter2'");
  await sees(page, "neither the history nor the address keeps it");
  expect(page.url() + (await page.evaluate("JSON.stringify(localStorage)"))).not.toContain(
    "hunter2",
  );
  await page.goBack();
  await holds(page, "SHOW TABLES");
  await editor(page).press("End");
  await page.keyboard.insertText(" DETAILS ");
  await visit(page, "Explore");
  await page.goBack();
  await holds(page, "SHOW TABLES DETAILS ");
  await visit(page, "Add data");
  await visit(page, "SQL");
  await holds(page, "SHOW TABLES DETAILS ");
  expect(await page.getByLabel("Database").inputValue()).toBe("plant");
  await press(page, "History");
  await page.getByRole("link", { name: "SELECT count(*) FROM pumps" }).click();
  await holds(page, "SELECT count(*) FROM pumps");
});

test("a large result is cut and says so, and Cancel stops a query at the service", async () => {
  const page = await openConsole(browser, address({ dialect: "table", database: "plant" }));
  await run(
    page,
    "SELECT CAST(time AS INT64) AS n, note FROM HOP(DATA => big, SIZE => 4ms, SLIDE => 1ms)",
  );
  await sees(page, "The result is cut after 100,000 rows.");
  await page.getByRole("grid").press("Control+End");
  expect(await page.getByLabel("Row 100,000, note").inputValue()).toBe("x");
  expect(await page.getByRole("row").count()).toBeLessThan(60);

  // It holds over half of what an isolate's queries share, so a second runs only once it has ended.
  const sorted = `(SELECT time, note || '${"x".repeat(1000)}' AS wide FROM big ORDER BY time + 0)`;
  const started = page.waitForResponse((it) => it.request().postData()?.includes("1d"));
  await run(page, `SELECT count(wide) FROM HOP(DATA => ${sorted}, SIZE => 1d, SLIDE => 1ms)`);
  await started;
  await press(page, "Cancel");
  await sees(page, "Cancelled after");
  await eventually(async () =>
    expect((await service.table(`SELECT count(wide) FROM ${sorted}`, "plant")).rows).toEqual([
      [30_000],
    ]),
  );

  await page.route("**/v1/sql", (route) => route.abort());
  await run(page, "DELETE FROM big");
  await sees(page, /No reply from.* The statement may have taken effect/);
});
