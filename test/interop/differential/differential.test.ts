/** One script of REST requests, sent to real IoTDB and to Headrace. */
import { readFileSync } from "node:fs";
import { afterAll, beforeAll, expect, test } from "vitest";
import { Client } from "../../support/client.ts";
import { type Service, startService } from "../../support/service.ts";
import { IOTDB_VERSION, sharedIotdb } from "../support/iotdb.ts";
import { TABLE_SCRIPT } from "./table-script.ts";
import { TREE_SCRIPT } from "./tree-script.ts";

const SCRIPT = [...TREE_SCRIPT, ...TABLE_SCRIPT];
const PAGE = readFileSync(
  new URL("../../../docs/reference/iotdb-compatibility.md", import.meta.url),
  "utf8",
);

let service: Service;
const replies = new Map();

beforeAll(async () => {
  const iotdb = new Client((await sharedIotdb()).restUrl);
  service = await startService();
  for (const step of SCRIPT) {
    const { path, body, auth } = step;
    const send = (to) => to.request(body === undefined ? "GET" : "POST", path, body, { auth });
    replies.set(step, await Promise.all([send(iotdb), send(service)]));
  }
});
afterAll(() => service?.stop());

const ranksOf = (keys) => [...keys.keys()].sort((a, b) => (keys[a] < keys[b] ? -1 : 1));

/** All of a reply but the wording of its message. */
function comparable({ status, body }, unordered) {
  if (body.code !== undefined) return { status, code: body.code };
  const isRowMajor = body.timestamps === undefined;
  if (unordered && isRowMajor) return { status, ...body, values: body.values.toSorted() };
  const ranks = unordered && ranksOf(unordered === "rows" ? body.values[0] : body.expressions);
  const sorted = (list) => ranks.map((at) => list[at]);
  if (unordered === "rows") return { status, ...body, values: body.values.map(sorted) };
  if (unordered !== "columns") return { status, body };
  const [expressions, data_types, values] = [body.expressions, body.data_types, body.values].map(
    sorted,
  );
  return { status, ...body, expressions, data_types, values };
}

const answerOf = ({ body }) => (typeof body === "string" ? "html" : (body.code ?? "rows"));
const cases = (steps) => steps.map((step) => [step.name, step]);

test.for(cases(SCRIPT.filter((step) => !step.difference)))("agrees: %s", ([, step]) => {
  const [theirs, ours] = replies.get(step).map((reply) => comparable(reply, step.unordered));
  expect(ours).toEqual(theirs);
});

test.for(cases(SCRIPT.filter((step) => step.difference)))("differs as listed: %s", ([, step]) => {
  const [theirs, ours] = replies.get(step);
  expect([answerOf(theirs), answerOf(ours)]).toEqual([
    step.difference.iotdb,
    step.difference.headrace,
  ]);
  expect(comparable(ours)).not.toEqual(comparable(theirs));
});

test("the page lists exactly the differences that the script shows, and the release", () => {
  const [, section] = /^## Differences\n(.*?)^## /ms.exec(PAGE);
  const listed = Array.from(section.matchAll(/^\| (.+?) +\|/gm), ([, matter]) => matter);
  const shown = SCRIPT.flatMap(({ difference }) => difference?.matter ?? []);
  const matters = listed.filter((matter) => !/^(matter|-+)$/.test(matter));
  expect(matters.sort()).toEqual([...new Set(shown)].sort());
  expect(PAGE).toContain(IOTDB_VERSION);
});

test("the script has over 150 distinct requests", () => {
  expect(new Set(SCRIPT.map(({ name }) => name)).size).toBe(SCRIPT.length);
  expect(SCRIPT.length).toBeGreaterThan(150);
});
