import type { Browser } from "playwright-core";
import { afterAll, beforeAll, expect, test } from "vitest";
import { type Service, startService } from "../../support/service.ts";
import { expectAccessible, launchChromium, logIn, openTab, press, sees } from "./browser.ts";

let browser: Browser;
let service: Service;

beforeAll(async () => {
  [browser, service] = await Promise.all([launchChromium(), startService()]);
});
afterAll(() => Promise.all([browser?.close(), service?.stop()]));

test("a login leads to the page that was asked for, and lasts until the logout", async () => {
  const page = await openTab(browser, `${service.url}/#/rejections`);
  await page.getByLabel("Password").fill("wrong");
  await page.keyboard.press("Enter");
  await sees(page.getByRole("alert"), "not valid");
  await expectAccessible(page, "login");
  await logIn(page);
  await page.reload();
  await sees(page, "No write has been refused");
  await expectAccessible(page, "shell");
  expect(await page.evaluate("localStorage.length + document.cookie.length")).toBe(0);
  await press(page, "Log out");
  await page.getByLabel("Password").waitFor();
  expect(await page.context().cookies()).toEqual([]);
});
