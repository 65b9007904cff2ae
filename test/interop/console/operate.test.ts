/** An operator finds trouble and mends it. */
import type { Browser, Page } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { startGateway } from "../../../cli/gateway/gateway.ts";
import { refuseEvents } from "../../support/recorder.ts";
import {
  eventually,
  type Recorder,
  type Service,
  startRecorder,
  startService,
} from "../../support/service.ts";
import {
  AWKWARD,
  confirm,
  expectAccessible,
  launchChromium,
  openConsole,
  press,
  rowOf,
  screenshot,
  sees,
  visit,
} from "./browser.ts";

const KEY = "a-gateway-key-of-some-length";
const GROUP = `/v1/groups/${encodeURIComponent(AWKWARD)}/subscriptions/turbines`;

let browser: Browser;
let service: Service;
let receiver: Recorder;

const open = (place: string): Promise<Page> => openConsole(browser, `${service.url}/#${place}`);
const turbine = (time, rpm, device = "t1") =>
  service.tree(`INSERT INTO root.wind.${device}(time, rpm) VALUES (${time}, ${rpm})`);
const follow = (scope, name) => scope.getByRole("link", { name }).first().click();
const outcomes = (page: Page) => page.getByRole("region", { name: "Outcomes" });
const node = (page: Page, kind: string) => page.locator(".node").filter({ hasText: kind });

beforeAll(async () => {
  [browser, service, receiver] = await Promise.all([
    launchChromium(),
    startService({ vars: { HEADRACE_GATEWAY_KEY: KEY } }),
    startRecorder(refuseEvents),
  ]);
  await turbine(1000, 10);
  await service.tree("INSERT INTO root.grid.m1(time, volts) VALUES (1, 230)");
  await service.table("CREATE DATABASE farm");
  await service.table("CREATE TABLE pumps (id STRING TAG, n INT64 FIELD)", "farm");
  await service.table("INSERT INTO pumps(time, id, n) VALUES (1, 'p1', 9007199254740993)", "farm");
  await service.tree("CREATE TOPIC turbines WITH ('path'='root.wind.**')");
});
afterAll(() => Promise.all([browser?.close(), service?.stop(), receiver?.stop()]));

test("a double-living pipe is previewed and made, and its halves are told apart", async () => {
  const page = await open("/pipes");
  const dialog = page.getByRole("dialog");
  await press(page, "New pipe");
  await dialog.getByLabel("Name", { exact: true }).fill("hook");
  await dialog.getByLabel("Dialect").selectOption("both");
  await dialog.getByLabel("Source path").fill("root.wind.**");
  await press(dialog, "Preview matches");
  await sees(dialog, "1 series in the tree dialect, and 1 table in the table dialect");
  await sees(dialog, "farm.pumps");
  await press(dialog, "Create pipe");
  await sees(dialog.getByRole("alert"), "url");
  await expectAccessible(page, "new-pipe");
  await dialog.getByLabel("Sink url").fill(receiver.url);
  await dialog.getByLabel("Sink secret").fill("a-secret-of-some-length");
  await confirm(page, "Create pipe");
  await page.locator("button:focus", { hasText: "New pipe" }).waitFor();
  for (const dialect of ["tree", "table"])
    await sees(rowOf(page, `hook ${dialect}`), "1 event not delivered");
  await expectAccessible(page, "pipes");
});

test("Stop acts once, under a refresh and under a double click", async () => {
  const page = await open("/pipes");
  const actions: string[] = [];
  page.on("request", (request) => request.method() === "POST" && actions.push(request.url()));
  const row = rowOf(page, "hook table");
  await row.waitFor();
  // This refresh is answered from before the click, and only after it.
  const held = await new Promise<() => Promise<void>>((resolve) =>
    page.route(
      "**/v1/pipes?*",
      async (route) => {
        const response = await route.fetch();
        resolve(() => route.fulfill({ response }).catch(() => {}));
      },
      { times: 1 },
    ),
  );
  await row.getByRole("button", { name: "Stop" }).hover();
  await page.mouse.down();
  await page.mouse.up();
  await sees(outcomes(page), "Stopped the table pipe hook");
  await held();
  await row.getByRole("button", { name: "Start" }).hover();
  await page.mouse.down({ clickCount: 2 });
  await page.mouse.up({ clickCount: 2 });
  await sees(row, "Stopped");
  await press(rowOf(page, "hook tree"), "Stop");
  await sees(outcomes(page), "Stopped the tree pipe hook");
  await press(rowOf(page, "hook tree"), "Start");
  await sees(outcomes(page), "Started the tree pipe hook");
  expect(actions.map((url) => url.split("/hook/")[1])).toEqual([
    "stop?isTableModel=true",
    "stop?isTableModel=false",
    "start?isTableModel=false",
  ]);
});

test("the overview leads to what is parked, and a redrive tells what became of it", async () => {
  const page = await open("/");
  await follow(rowOf(page, "tree pipe"), "Redrive or discard");
  await sees(page, "rpm=10");
  await press(page, "Redrive all");
  const redriven = page.getByRole("table", { name: "Redriven" });
  await sees(rowOf(redriven, "rpm=10"), "Parked again");
  await sees(redriven, "400");
  await expectAccessible(page, "parked");
  receiver.respond = () => 503;
  await press(page, "Redrive");
  await sees(rowOf(redriven, "Waiting"), "503");
  expect(await page.getByText("Nothing is parked").count()).toBe(0);
  receiver.respond = () => 200;
  await sees(rowOf(redriven, "rpm=10"), "Delivered");
  await sees(page, "Nothing is parked");
  await follow(page, "Conflicts");
  await sees(page, "0 cells");
  await expectAccessible(page, "conflicts");
});

test("an ALTER moves the pipe's edge, and keeps its secret", async () => {
  const page = await open("/pipes/view?dialect=tree&name=hook");
  const dialog = page.getByRole("dialog");
  await press(page, "Alter");
  await press(dialog, "Remove url");
  await press(dialog, "Save changes");
  await sees(dialog.getByRole("alert"), "type its secret again");
  await press(dialog, "Cancel");
  await press(page, "Alter");
  await dialog.getByLabel("Source path").fill("root.grid.**");
  await confirm(page, "Save changes");
  await expectAccessible(page, "pipe");
  expect((await service.ok("GET", "/v1/pipes/hook")).sink.secret).toBe("******");
  await visit(page, "Overview");
  expect(await node(page, "tree pipe").locator(".from").textContent()).toBe("from root.grid");
  expect(await page.locator(".edge").count()).toBe(2);

  await follow(node(page, "table pipe").locator(".."), "hook");
  await follow(page, "Parked");
  await sees(page, "n=9007199254740993");
  await press(page, "Discard");
  await confirm(page, "Discard");
  await sees(page, "Nothing is parked");
  await press(page, "Drop");
  await confirm(page, "Drop");
  await sees(outcomes(page), "Dropped the table pipe hook");
  await rowOf(page, "hook tree").waitFor();
  expect(await rowOf(page, "hook").count()).toBe(1);
});

test("a topic is made with every warning, and a group is redriven and moved in the chosen zone", async () => {
  await service.ok("PUT", GROUP, { from: "latest", maxAttempts: 1 });
  await turbine(4000, 44);
  const { messages } = await service.ok("POST", `${GROUP}/poll`, { consumer: "c1", waitMs: 5000 });
  await service.ok("POST", `${GROUP}/nack`, { ids: messages.map(({ id }) => id) });
  const page = await open("/topics");
  const dialog = page.getByRole("dialog");
  await press(page, "New topic");
  await dialog.getByLabel("Name").fill("it's");
  for (const [at, key] of ["colour", "flavour"].entries()) {
    await press(dialog, "Add a topic attribute");
    await dialog.getByLabel(`Topic key ${at + 2}`).fill(key);
    await dialog.getByLabel(`Topic ${key}`).fill("x");
  }
  await confirm(page, "Create topic");
  for (const key of ["colour", "flavour"]) await sees(outcomes(page), key);
  await expectAccessible(page, "topics");
  await press(page, "Dismiss");
  await press(rowOf(page, "it's"), "Subscribe");
  await dialog.getByLabel("Group").fill("alerts");
  await confirm(page, "Subscribe");
  await visit(page, "Consumer groups");
  await sees(rowOf(page, "alerts"), "it's");
  await expectAccessible(page, "groups");

  await follow(page, AWKWARD);
  await follow(page, "Redrive");
  await sees(page, "1970-01-01 00:00:04.000");
  await press(page, "Times in UTC");
  await dialog.getByLabel("Zone", { exact: true }).selectOption("Asia/Tokyo");
  await confirm(page, "Use this zone");
  await page.reload();
  await sees(page, "1970-01-01 09:00:04.000");
  await press(page, "Redrive");
  await sees(rowOf(page, "Waiting"), "No consumer has committed it yet");
  await page.goBack();
  await press(page, "Seek");
  await dialog.getByLabel("Move to").selectOption("a time");
  await dialog.getByLabel("Written at (Asia/Tokyo)").fill("2001-01-01T09:00");
  const seeking = page.waitForRequest("**/seek");
  await confirm(page, "Seek");
  expect((await seeking).postDataJSON()).toEqual({ writtenAt: Date.UTC(2001, 0, 1) });
  await expectAccessible(page, "group");
  expect(await page.locator("main img").count()).toBe(0);
});

test("a failing discoverer makes its followers fail, and a slip makes no second list", async () => {
  const headers = { "Content-Type": "application/json" };
  const list = await startRecorder(() => ({ status: 200, headers, body: '["root.wind.**"]' }));
  onTestFinished(list.stop);
  await service.tree(`CREATE TOPIC found WITH ('table.discoverer.type'='http',
    'table.discoverer.http.url'='${list.url}', 'table.discoverer.interval-ms'='300')`);
  const group = "/v1/groups/finder/subscriptions/found";
  await service.ok("PUT", group, {});
  list.respond = () => 500;
  await eventually(async () => expect((await service.ok("GET", group)).lastError).not.toBeNull());
  const page = await open("/");
  await sees(node(page, "group on found"), "Failing");
  await sees(rowOf(page, "finder"), /discoverer failed.*500/);
  await expectAccessible(page, "overview");
  await follow(rowOf(page, "finder"), "See its discovery");
  await sees(rowOf(page, "tree topic"), "Failing");
  for (const [id, name] of [
    ["orders", "farm.pumps"],
    ["orders ", "farm.valves"],
  ]) {
    await press(page, "Add a name");
    await page.getByLabel("List", { exact: true }).fill(id);
    await page.getByLabel("Table or path pattern").fill(name);
    await confirm(page, "Add");
  }
  await expectAccessible(page, "discovery");
  await press(rowOf(page, "farm.pumps"), "Remove");
  await confirm(page, "Remove");
  expect((await service.ok("GET", "/v1/discovery")).subscribeIds).toEqual([
    { subscribeId: "orders", tables: ["farm.valves"] },
  ]);
  await service.ok("DELETE", group);
  await service.tree("DROP TOPIC found");
});

test("the tail is filtered, consumes nothing, and says where it has skipped", async () => {
  const page = await open("/tail?topic=turbines&q=t2");
  await sees(page, "Waiting for a row that matches");
  await turbine(6000, 61);
  await turbine(6000, 62, "t2");
  await sees(page, "2 rows seen");
  expect(await rowOf(page, "rpm=").allTextContents()).toEqual([expect.stringContaining("rpm=62")]);
  await press(page, "Pause");
  // Far more than one reply holds.
  const columns = [{ name: "note", type: "TEXT", values: ["x".repeat(900_000)] }];
  for (let time = 0; time < 16; time++) {
    const tablets = [{ model: "tree", device: "root.wind.big", timestamps: [time], columns }];
    await service.ok("POST", "/v1/write", { tablets });
  }
  await press(page, "Resume");
  await sees(page.getByRole("table"), "Skipped ahead to the present");
  await expectAccessible(page, "tail");
  expect((await service.ok("GET", GROUP)).regions).toMatchObject([{ inFlight: 0 }]);
});

test("a long list is filtered, sorted and paged by keyboard, and its address keeps all that", async () => {
  const lines = (from, to) =>
    Array.from({ length: to - from }, (_, at) => `pumps,id=p${from + at} n="text"`).join("\n");
  const headers = { "User-Agent": AWKWARD };
  for (const body of [lines(0, 40), lines(40, 70), lines(7, 8)])
    await service.request("POST", "/write?db=farm", body, { headers });
  const page = await open("/rejections");
  const { keyboard } = page;
  const devices = () => page.locator("td[data-title=Device]").allTextContents();
  const reach = async (text: string) => {
    const focused = () => page.evaluate("document.activeElement.textContent");
    for (let presses = 0; presses < 30 && (await focused()) !== text; presses++)
      await keyboard.press("Tab");
    expect(await page.evaluate("getComputedStyle(document.activeElement).outlineStyle")).toBe(
      "solid",
    );
    await keyboard.press("Enter");
  };
  await sees(page, "1–50 of 70");
  await reach("Device");
  await reach("Next");
  await sees(page, "51–70 of 70");
  expect((await devices())[0]).toBe("farm.pumps,id=p50");
  await page.goBack();
  await sees(page, "1–50 of 70");
  await page.getByLabel("Filter refused writes").pressSequentially("ID=p6");
  await page.reload();
  await sees(page, "11 of 70");
  expect((await devices()).slice(0, 2)).toEqual(["farm.pumps,id=p6", "farm.pumps,id=p60"]);
  await sees(page, AWKWARD);
  await page.getByLabel("Filter refused writes").fill("id=p69");
  await expectAccessible(page, "rejections");

  await visit(page, "Pipes");
  await page.locator("h1:focus").waitFor();
  await reach("New pipe");
  await page.locator("dialog input[name=name]:focus").waitFor();
  await keyboard.press("Escape");
  await page.locator("button:focus", { hasText: "New pipe" }).waitFor();
});

test("a database is given more regions", async () => {
  const page = await open("/regions");
  await expectAccessible(page, "regions");
  await follow(page, "root.grid");
  await press(page, "Add regions");
  await page.getByLabel("Regions in all").fill("3");
  await confirm(page, "Add regions");
  await sees(outcomes(page), "root.grid is being given 3 regions");
  await sees(rowOf(page, /-2/), "%");
  await expectAccessible(page, "database");
});

test("gateways are listed, and cost is estimated as a model", async () => {
  const gateway = await startGateway({
    url: service.url,
    host: "127.0.0.1",
    mqttPort: 0,
    key: KEY,
  });
  onTestFinished(gateway.stop);
  const page = await open("/connections");
  await sees(rowOf(page, String(gateway.ports.mqtt)), "MQTT");
  await expectAccessible(page, "connections");
  await visit(page, "Cost");
  await sees(page, "a model, not a bill");
  await sees(rowOf(page, "Workers Paid plan"), "$5.00");
  await follow(page, "For a fleet");
  await page.getByLabel("Devices").fill("12345");
  await sees(page, "1,234.5");
  await expectAccessible(page, "cost");
});

// These states take hours or a restore to reach, so the service's own replies are edited.
test("among thousands of pipes, the diverged one and an overloaded, growing database are found", async () => {
  const page = await open("/topics");
  const edit = (url: string, change) =>
    page.route(url, async (route) =>
      route.fulfill({ json: change(await (await route.fetch()).json()) }),
    );
  await service.tree("CREATE PIPE IF NOT EXISTS model WITH SINK ('sink'='do-nothing-sink')");
  await edit("**/v1/pipes?*", ({ pipes }) => ({
    pipes: Array.from({ length: 3000 }, (_, at) => ({
      ...pipes.find(({ name }) => name === "model"),
      name: `copy_${at}`,
      regions: [],
      remainingEvents: 1_234_567,
      gap: at === 2999 ? "The receiver lacks data." : null,
    })),
  }));
  const growth = {
    regionCount: 4,
    stage: "files",
    copiedBytes: 1,
    totalBytes: 4,
    remainingEntries: 7,
    lastError: null,
  };
  await edit("**/v1/regions", ({ regions }) => ({
    regions: regions.map((it) =>
      it.database === "farm"
        ? { ...it, nearLimit: true, load: { ...it.load, share: 1.2 }, growth }
        : it,
    ),
  }));
  await visit(page, "Overview");
  await sees(rowOf(page, "Diverged"), "copy_2999");
  await sees(rowOf(page, "Overloaded"), "120%");
  await follow(rowOf(page, "Overloaded"), "See its growth");
  await sees(page, "Growing to 4 regions");
  await sees(page, "25%");
  await visit(page, "Pipes");
  await sees(page, "1–50 of 3,000");
  if (process.env.SCREENSHOTS) await screenshot(page, "many-pipes");
  await page.getByLabel("State", { exact: true }).selectOption("Diverged");
  await sees(rowOf(page, "copy_2999"), "1,234,567");
  await page.unrouteAll({ behavior: "ignoreErrors" });
});
