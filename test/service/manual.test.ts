import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { PROJECT_DIR } from "../../cli/serve/config.ts";
import { examplesOf, readPage, runShell } from "../support/manual.ts";
import { eventually, startRecorder, startService } from "../support/service.ts";
import { walkThrough } from "../support/walk-through.ts";

const PAGES = readdirSync(join(PROJECT_DIR, "docs"), { recursive: true, encoding: "utf8" }).filter(
  (name) => name.endsWith(".md"),
);

async function emptyService(options?) {
  const service = await startService(options);
  onTestFinished(() => service.stop());
  return service;
}

test("the README's walk-through gives what it says", async () => {
  const service = await emptyService();
  await walkThrough(service.url, service.dataDir);
});

test("the README lists every page", () => {
  const readme = readPage("README.md");
  expect(PAGES.filter((page) => !readme.includes(`](docs/${page})`))).toEqual([]);
});

const rowsOf = async (result) => (await result).rows;

test.for([
  {
    page: "writing.md",
    result: (service) => rowsOf(service.tree("SELECT rpm FROM root.farm.p1")),
    expected: [[10, 5]],
  },
  {
    page: "influxdb.md",
    result: (service) => rowsOf(service.table("SELECT id, rpm, starts FROM plant.pumps")),
    expected: [["p1", 1450.5, 12]],
  },
  {
    page: "discovery.md",
    result: (service) => service.ok("GET", "/v1/discovery/orders"),
    expected: { tables: ["farm.pumps"] },
  },
  {
    page: "import-export.md",
    result: (service) => readFileSync(join(service.dataDir, "copy.csv"), "utf8"),
    expected: expect.stringMatching(/p1"?,1450\.5/),
  },
])("the commands of $page work", async ({ page, result, expected }) => {
  const service = await emptyService();
  writeFileSync(join(service.dataDir, "pumps.csv"), "time,id,rpm\n2026-01-02 03:04:05,p1,1450.5\n");
  const blocks = examplesOf(`docs/guides/${page}`, "sh", service.url);
  await runShell(blocks.filter((block) => block.startsWith("curl")).join(""), service.dataDir);
  expect(await result(service)).toEqual(expected);
});

test("a command that the service refuses fails its page", async () => {
  const service = await emptyService();
  const script = `curl -u root:wrong ${service.url}/v1/regions`;
  await expect(runShell(script, service.dataDir)).rejects.toThrow("CREDENTIALS_WRONG");
});

test("a pipe keeps its secret through the rotation in operations.md", async () => {
  const service = await emptyService({ vars: { HEADRACE_SECRET_KEY: "OLD" } });
  const hook = await startRecorder();
  onTestFinished(() => hook.stop());
  const sink = { sink: "http-sink", url: hook.url, secret: `whsec_${btoa("x".repeat(32))}` };
  await service.ok("POST", "/v1/pipes", { name: "hook", sink });
  const delivers = async (time) => {
    await service.tree(`INSERT INTO root.farm.p1(time, rpm) VALUES (${time}, 5)`);
    await eventually(() => expect(hook.requests.at(-1)?.text).toContain(`[${time}]`));
  };

  await service.restart({ HEADRACE_SECRET_KEY: "NEW,OLD" });
  await delivers(1);
  const [alter] = examplesOf("docs/guides/operations.md", "sql", service.url);
  await service.tree(alter.replace("...", sink.secret));
  await service.restart({ HEADRACE_SECRET_KEY: "NEW" });
  await delivers(2);
});

test.for(["README.md", ...PAGES.map((page) => `docs/${page}`)])(
  "every npm script that %s names exists",
  (page) => {
    const { scripts } = JSON.parse(readPage("package.json"));
    const named = Array.from(readPage(page).matchAll(/npm run (?:-s )?([\w:-]+)/g), ([, it]) => it);
    expect(named.filter((name) => !Object.hasOwn(scripts, name))).toEqual([]);
  },
);
