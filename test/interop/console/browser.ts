/** Debian's Chromium, and a tab that fails its test on any script error or breach of the policy. */
import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import axe from "axe-core";
import {
  type Browser,
  type BrowserContextOptions,
  chromium,
  type Locator,
  type Page,
} from "playwright-core";
import { expect, onTestFinished } from "vitest";
import { PROJECT_DIR } from "../../../cli/serve/config.ts";
import { debianPackages } from "../support/tools.ts";

const SCREENSHOTS_DIR = join(PROJECT_DIR, ".cache", "screenshots");
/** Beside Playwright's own, which keep Chromium from calling its maker. */
const FLAGS = ["--disable-gpu", "--disable-quic"];

export const DESKTOP = { width: 1280, height: 860 };
export const PHONE = { width: 375, height: 740 };

/** A name that must stay text in a page, and one segment or value in an address. */
export const AWKWARD = `<img src=x onerror=alert(1)>'"%2F?#`;

type Scope = Page | Locator;

export async function launchChromium(): Promise<Browser> {
  await debianPackages(["chromium"]);
  // Chromium refuses its sandbox to root.
  const chromiumSandbox = process.getuid?.() !== 0;
  return chromium.launch({ executablePath: "/usr/bin/chromium", chromiumSandbox, args: FLAGS });
}

/** In a browser profile of its own, whose zone is UTC. `url` may name a page: `…/#/pipes`. */
export async function openTab(
  browser: Browser,
  url: string,
  options: BrowserContextOptions = {},
): Promise<Page> {
  const context = await browser.newContext({
    viewport: DESKTOP,
    timezoneId: "UTC",
    reducedMotion: "reduce",
    ...options,
  });
  context.setDefaultTimeout(20_000);
  const problems: string[] = [];
  context.on("weberror", (thrown) => problems.push(thrown.error().stack ?? thrown.error().message));
  context.on("console", (message) => {
    if (message.type() === "error" && !message.text().startsWith("Failed to load resource"))
      problems.push(message.text());
  });
  context.on("request", (request) => {
    if (!/^(blob:)?http:\/\/127\.0\.0\.1:/.test(request.url()))
      problems.push(`Another host: ${request.url()}`);
  });
  onTestFinished(async ({ task }) => {
    const [page] = context.pages();
    if (task.result?.state === "fail" && page) await screenshot(page, `failed-${task.id}`);
    await context.close();
    expect(problems).toEqual([]);
  });
  const page = await context.newPage();
  await page.goto(url);
  return page;
}

export async function logIn(page: Page, user = "root", password = "root"): Promise<Page> {
  await page.getByLabel("User").fill(user);
  await page.getByLabel("Password").fill(password);
  await press(page, "Log in");
  await page.getByRole("banner").waitFor();
  return page;
}

/** A tab at `url`, logged in as root. */
export async function openConsole(
  browser: Browser,
  url: string,
  options?: BrowserContextOptions,
): Promise<Page> {
  return logIn(await openTab(browser, url, options));
}

export async function visit(page: Page, title: string): Promise<void> {
  const menu = page.getByRole("navigation", { name: "Pages" });
  if (!(await menu.isVisible())) await press(page, "Menu");
  await menu.getByRole("link", { name: title, exact: true }).click();
  await page.getByRole("heading", { name: title, level: 1 }).waitFor();
}

export function press(scope: Scope, name: string): Promise<void> {
  return scope.getByRole("button", { name, exact: true }).click();
}

export function sees(scope: Scope, text: string | RegExp): Promise<void> {
  return scope.getByText(text).first().waitFor();
}

export function rowOf(scope: Scope, text: string | RegExp): Locator {
  return scope.getByRole("row").filter({ hasText: text });
}

/** Submits the dialog and waits for it to go. */
export async function confirm(page: Page, name: string): Promise<void> {
  await press(page.getByRole("dialog"), name);
  await page.getByRole("dialog").waitFor({ state: "detached" });
}

/** For a person to look at. */
export async function screenshot(page: Page, name: string): Promise<void> {
  await mkdir(SCREENSHOTS_DIR, { recursive: true });
  await page.screenshot({ path: join(SCREENSHOTS_DIR, `${name}.png`), caret: "initial" });
}

async function violationsOf(page: Page, rules?: string[]): Promise<string[]> {
  // Evaluated, since the page's policy would refuse it as a script.
  if (!(await page.evaluate("'axe' in window"))) await page.evaluate(axe.source);
  const options = { resultTypes: ["violations"], preload: false, runOnly: rules };
  const { violations }: axe.AxeResults = await page.evaluate(`axe.run(${JSON.stringify(options)})`);
  return violations.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html}`));
}

/**
 * What is on the screen passes axe, and does so in the dark on a phone too, where it must fit.
 * With SCREENSHOTS=1 it leaves a picture of each.
 */
export async function expectAccessible(page: Page, name: string): Promise<void> {
  await page.getByText("Loading…").first().waitFor({ state: "detached" });
  if (process.env.SCREENSHOTS) await screenshot(page, name);
  expect(await violationsOf(page), name).toEqual([]);
  await page.setViewportSize(PHONE);
  await page.emulateMedia({ colorScheme: "dark" });
  if (process.env.SCREENSHOTS) await screenshot(page, `${name}-phone`);
  const rules = ["color-contrast", "scrollable-region-focusable", "link-in-text-block"];
  expect(await violationsOf(page, rules), `${name} on a phone`).toEqual([]);
  const width = await page.evaluate("document.documentElement.scrollWidth");
  expect(width, `The width of ${name} on a phone`).toBe(PHONE.width);
  await page.setViewportSize(DESKTOP);
  await page.emulateMedia({ colorScheme: "light" });
}
