/** Logging in and staying so, and what the screen says when the service cannot answer. */
import type { Browser } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { type Service, startService } from "../../support/service.ts";
import {
  AWKWARD,
  confirm,
  expectAccessible,
  launchChromium,
  logIn,
  openConsole,
  openTab,
  press,
  rowOf,
  sees,
  visit,
} from "./browser.ts";

const PASSWORD = "a-long-password-1";

let browser: Browser;
let service: Service;

beforeAll(async () => {
  [browser, service] = await Promise.all([launchChromium(), startService()]);
});
afterAll(() => Promise.all([browser?.close(), service?.stop()]));

test("a login leads to the page that was asked for, and lasts until the logout", async () => {
  const { headers } = await service.request("GET", "/", undefined, { auth: null });
  expect(headers.get("Content-Security-Policy")).toMatch(/^default-src 'none'/);
  expect(headers.get("Content-Security-Policy")).not.toMatch(/unsafe|\*|http/);
  const page = await openTab(browser, `${service.url}/#/rejections`);
  await page.getByLabel("Password").fill("wrong");
  await page.keyboard.press("Enter");
  await sees(page.getByRole("alert"), "not valid");
  await expectAccessible(page, "login");
  await logIn(page);
  await page.reload();
  await sees(page, "No write has been refused");
  expect(await page.evaluate("localStorage.length + document.cookie.length")).toBe(0);
  const second = await page.context().newPage();
  await second.goto(`${service.url}/#/pipes`);
  await sees(second, "No pipes yet");
  await press(page, "Log out");
  await page.getByLabel("Password").waitFor();
  expect(await page.context().cookies()).toEqual([]);
  await sees(second, "Your session has ended");
  await logIn(second);
  await sees(second, "No pipes yet");
});

test("two services on one host keep their logins apart, and neither's page can use the other's", async () => {
  const other = await startService();
  onTestFinished(() => other.stop());
  const page = await openConsole(browser, `${service.url}/#/pipes`);
  await page.goto(`${other.url}/#/pipes`);
  await logIn(page);
  await press(page, "Log out");
  await page.getByLabel("Password").waitFor();
  // A page of the same site, and so one that gets the cookie sent, with no policy of its own.
  await page.goto(`${other.url}/health`);
  const statuses: number[] = [];
  page.on("response", (response) => statuses.push(response.status()));
  const ask = `fetch("${service.url}/v1/session", { credentials: "include", mode: "no-cors" }).then(() => null)`;
  await page.evaluate(ask);
  await expect.poll(() => statuses).toContain(401);
  await page.goto(`${service.url}/#/pipes`);
  await sees(page, "No pipes yet");
});

test("every page of an empty deployment says so, and the first point sweeps nothing away", async () => {
  const page = await openConsole(browser, service.url);
  for (const [title, text] of [
    ["Topics", "No topics yet"],
    ["Consumer groups", "No group has subscribed yet"],
    ["Live tail", "No topic to watch yet"],
    ["Discovery", "No lists yet"],
    ["Regions", "No regions to show"],
    ["Connections", "Gateways cannot be listed yet"],
    ["Users and tokens", "No tokens yet"],
    ["Overview", "Make a token"],
  ]) {
    await visit(page, title);
    await sees(page, text);
  }
  await service.tree("INSERT INTO root.wind.t1(time, rpm) VALUES (1, 1)");
  await sees(page, "no longer empty");
  await sees(page, "Make a token");
  await press(page, "Show the overview");
  await sees(page, "Nothing needs attention");
});

test("loading, failed and empty are told apart, and one failed part hides no other", async () => {
  const page = await openConsole(browser, `${service.url}/#/pipes`);
  let release: () => void;
  const held = new Promise<void>((resolve) => {
    release = resolve;
  });
  await page.route("**/v1/tokens", (route) => held.then(() => route.continue()));
  await service.failRpc({ className: "Accounts", method: "tokens", times: 1 });
  await visit(page, "Users and tokens");
  await sees(page.getByRole("status"), "Loading");
  release();
  await sees(page.getByRole("alert"), "This could not be loaded");
  await press(page, "Try again");
  await sees(page, "No tokens yet");

  await service.failRpc({ className: "PipeRegistry", method: "list", times: 1000 });
  onTestFinished(() => service.clearFaults());
  await visit(page, "Overview");
  await sees(rowOf(page, "Pipes"), "It could not be read");
  await sees(page, "Unknown");
  await sees(page.getByRole("list", { name: "Databases" }), "root.wind");
  expect(await page.getByText("Nothing needs attention").count()).toBe(0);
});

test("a user is made, sees only its share, keeps its login through its own password, and loses it by another's", async () => {
  await service.tree("INSERT INTO root.wind.t1(time, rpm) VALUES (1, 1)");
  const page = await openConsole(browser, `${service.url}/#/access`);
  const dialog = page.getByRole("dialog");
  await press(page, "New user");
  await dialog.getByLabel("Name").fill("analyst");
  await dialog.getByLabel("Password").fill(PASSWORD);
  await confirm(page, "Create user");
  await press(rowOf(page, "analyst"), "Privileges");
  await dialog.getByRole("textbox", { name: "Privileges" }).fill("READ_DATA");
  await dialog.getByLabel("Scope").fill("root.wind.**");
  await press(dialog, "Grant");
  await sees(dialog.getByRole("table"), "root.wind.**");
  await press(dialog, "Close");
  await press(page, "New token");
  await dialog.getByLabel("Label").fill(AWKWARD);
  await dialog.getByLabel("User").selectOption("analyst");
  await press(dialog, "Create token");
  const token = await dialog.getByText(/^hr_/).textContent();
  await press(dialog, "Close");
  await expectAccessible(page, "access");

  const own = await logIn(await openTab(browser, `${service.url}/#/pipes`), "analyst", PASSWORD);
  await sees(own, "You may not see this");
  await visit(own, "Users and tokens");
  await press(own, "Password");
  await own.getByLabel("New password", { exact: true }).fill(`${PASSWORD}2`);
  await confirm(own, "Set password");
  await own.reload();
  await sees(rowOf(own, AWKWARD), "analyst");
  await service.tree(`ALTER USER analyst SET PASSWORD '${PASSWORD}3'`);
  await own.getByRole("link", { name: "Overview" }).click();
  await sees(own, "Your session has ended");

  await press(own, "Use a token instead");
  await own.getByLabel("Token").fill(token);
  await press(own, "Log in");
  await sees(own.getByRole("list", { name: "Databases" }), "root.wind");
  await press(rowOf(page, AWKWARD), "Revoke");
  await confirm(page, "Revoke");
  // Its opener has gone with the row.
  await page.locator("h1:focus").waitFor();
  await sees(own, "Your session has ended");
});

test("a service that goes away is said to, old figures are marked, and the tail loses no row", async () => {
  await service.tree("CREATE TOPIC wind WITH ('path'='root.wind.**')");
  const page = await openConsole(browser, `${service.url}/#/regions`);
  const tail = await page.context().newPage();
  await tail.goto(`${service.url}/#/tail`);
  await Promise.all([sees(page, "root.wind"), sees(tail, "Waiting for the next write")]);
  await service.kill();
  await sees(tail, "Interrupted");
  await sees(page.getByRole("alert"), "The service cannot be reached");
  await sees(page, /Out of date\. This is how it was at \d{4}-/);
  await expectAccessible(page, "outage");
  await service.restart();
  await service.tree("INSERT INTO root.wind.t1(time, rpm) VALUES (2, 77)");
  await sees(tail, "rpm=77");
  await page.getByText("Out of date").waitFor({ state: "detached" });
  expect(await page.getByRole("alert").count()).toBe(0);
});
