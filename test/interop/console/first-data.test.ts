import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import type { Browser, Page } from "playwright-core";
import { afterAll, beforeAll, expect, test } from "vitest";
import { PROJECT_DIR } from "../../../cli/serve/config.ts";
import { type Service, startService } from "../../support/service.ts";
import { pythonWith, run } from "../support/tools.ts";
import { expectAccessible, launchChromium, openConsole, press, sees } from "./browser.ts";

let service: Service;
let browser: Browser;
let python: string;

beforeAll(async () => {
  [service, browser, python] = await Promise.all([
    startService(),
    launchChromium(),
    pythonWith("paho", ["paho-mqtt==2.1.0"]),
  ]);
});
afterAll(() => Promise.all([browser?.close(), service?.stop()]));

function choose(page: Page, name: string, content: string | Uint8Array): Promise<void> {
  return page
    .locator("input[type=file]")
    .setInputFiles({ name, mimeType: "", buffer: Buffer.from(content) });
}

function csvOf(rows: number): string {
  return `time,id,rpm\n${Array.from({ length: rows }, (_, at) => `${1767225600000 + at},p1,${at}.5\n`).join("")}`;
}

test("the examples run as they are shown, with the token that the page makes", async () => {
  const page = await openConsole(browser, `${service.url}/#/add-data`);
  await expectAccessible(page, "add-data");
  await press(page, "Make a token");
  const exported = await page.getByText("export HEADRACE_TOKEN").innerText();
  const env = { PYTHONPATH: join(PROJECT_DIR, "clients/python/src"), PYTHONDONTWRITEBYTECODE: "1" };
  for (const sender of ["HTTP", "MQTT", "Python"]) {
    await page.getByRole("link", { name: sender, exact: true }).click();
    await page.getByRole("button", { name: `Copy the example for ${sender}` }).waitFor();
    const text = await page.locator("pre").last().innerText();
    expect(text).not.toContain(exported.split("'")[1]);
    const command = sender === "HTTP" ? text : `'${python}' - <<'END'\n${text}\nEND`;
    await run("sh", ["-c", `${exported}\n${command}`], { env, timeoutMs: 30_000 });
  }
  expect(
    (await service.tree("SELECT count(rpm) FROM root.demo.* WHERE time > now() - 10m")).rows,
  ).toEqual([[1, 1, 1]]);
  await page.getByRole("link", { name: "Explore root.demo" }).click();
  await sees(page, "1 point.");
});

test("a file is previewed, mended by an option, imported, and explored", async () => {
  const page = await openConsole(browser, `${service.url}/#/add-data`);
  const text = "time;id;starts\n01/02/2026 10:00;p1;9007199254740993\n02/02/2026 10:00;p2;4\n";
  const dataTransfer = await page.evaluateHandle(`{
    const given = new DataTransfer();
    given.items.add(new File([${JSON.stringify(text)}], "Pump starts.csv"));
    given;
  }`);
  await page.getByText("Drop a file here").dispatchEvent("drop", { dataTransfer });
  await sees(page, /cannot be read like this.*dateOrder=/);
  await page.getByLabel("dateOrder").selectOption("dmy");
  await sees(page, "2026-02-01 10:00:00.000");
  await sees(page, "9007199254740993");
  await page.getByRole("button", { name: "Import", exact: true }).scrollIntoViewIfNeeded();
  await expectAccessible(page, "import");
  await press(page, "Import");
  await sees(page, "Imported 2 points");
  await page.getByRole("link", { name: "Explore it" }).click();
  await page.getByRole("heading", { name: "starts INT64" }).waitFor();
  await page.goBack();

  const influx = "# DML\n# CONTEXT-DATABASE:site\nfans,id=f1 rpm=2 1767323045000000000\n";
  await choose(page, "export.gz", gzipSync(influx));
  await sees(page, "Into the table site.fans");
  await press(page, "Import");
  await sees(page, "Imported 1 point from export.gz");
  await choose(
    page,
    "java.tsfile",
    await readFile(join(PROJECT_DIR, "test/unit/tsfile/official/table.tsfile")),
  );
  await sees(page, /Into the (device|table)(?! site)/);
  await press(page, "Import");
  await sees(page, /Imported [\d,]+ points from java.tsfile/);
});

test("a failed import says how far it got, and a cancelled one resumes", async () => {
  const page = await openConsole(browser, `${service.url}/#/add-data`);
  await choose(page, "broken.csv", `${csvOf(20_005)}1767225700000,p1,stopped\n`);
  await sees(page, "Into the table imported.broken");
  await press(page, "Import");
  await sees(
    page.getByRole("alert"),
    /Line 20007.*20000 points were stored before this, through line 20001/,
  );

  await choose(page, "slow.csv", csvOf(30_000));
  await sees(page, "Into the table imported.slow");
  const network = await page.context().newCDPSession(page);
  const limit = (uploadThroughput) =>
    network.send("Network.emulateNetworkConditions", {
      offline: false,
      latency: 0,
      downloadThroughput: -1,
      uploadThroughput,
    });
  await limit(40_000);
  await press(page, "Import");
  await sees(page, /Sent [\d.]+ KiB of 7\d\d/);
  await press(page, "Cancel");
  await sees(page, /Cancelled after .* were sent/);
  await limit(-1);
  await press(page, "Resume");
  await sees(page, "Imported 30,000 points");
  expect((await service.table("SELECT count(rpm) FROM slow", "imported")).rows).toEqual([[30_000]]);
});
