import { mkdtempSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { examplesOf, follow, PAGES, runShell } from "../../support/manual.ts";
import { eventually, type Service, startRecorder, startService } from "../../support/service.ts";
import { CLI, scratch } from "../cli/run.ts";

/** Guides that need more than a shell. Tests of their subjects take single examples from them. */
const NOT_FOLLOWED = [
  "clients",
  "console",
  "gateway",
  "iotdb-source",
  "migrating",
  "mqtt",
  "operations",
  "write-stream",
];

/** The guides of one row are followed on one deployment, in this order. */
const FOLLOWED = {
  writing: ["writing", "users", "grafana", "influxdb", "growth", "monitoring", "cost"],
  consuming: ["subscriptions", "discovery", "lake", "import-export", "replication", "iotdb-sink"],
  piping: ["pipes", "verify-and-backup"],
};

async function emptyService(options?): Promise<Service> {
  const service = await startService(options);
  onTestFinished(() => service.stop());
  return service;
}

async function followAll(guides: string[], { url }: Service, standIns = {}, skip?: RegExp) {
  const cwd = mkdtempSync(join(scratch, "reader-"));
  for (const guide of guides) {
    await follow(`docs/guides/${guide}.md`, { url, standIns, cli: CLI, cwd, skip });
  }
}

const rowsOf = async (result) => (await result).rows;

test("no guide is overlooked", () => {
  const named = [...Object.values(FOLLOWED).flat(), ...NOT_FOLLOWED];
  expect(named.map((name) => `docs/guides/${name}.md`).sort()).toEqual(
    PAGES.filter((page) => page.startsWith("docs/guides/")).sort(),
  );
});

test("the guides to writing and operating work", async () => {
  const service = await emptyService();
  await followAll(FOLLOWED.writing, service);
  expect(await rowsOf(service.tree("SELECT rpm FROM root.farm.p2"))).toEqual([[10, 5]]);
});

test("the guides to consuming, files and replicas work", async () => {
  const service = await emptyService();
  // Left out are DuckDB's query and the pipe to IoTDB, which need those programs, and the pipes
  // between sites, which test/service/replication/ and test/service/pipes/ take from the page.
  await followAll(FOLLOWED.consuming, service, {}, /read_parquet|PIPE (to_plant|sync|to_hub)/);
  await eventually(async () =>
    expect((await service.ok("GET", "/v1/pipes/lake")).remainingEvents).toBe(0),
  );
});

test("the guides to pipes and to backups work", async () => {
  const vars = { HEADRACE_SECRET_KEY: "the same at both" };
  const [service, mirror, restored] = await Promise.all([
    emptyService({ vars }),
    emptyService(),
    emptyService({ vars }),
  ]);
  const hook = await startRecorder();
  onTestFinished(() => hook.stop());
  await followAll(FOLLOWED.piping, service, {
    "http://127.0.0.1:8788": mirror.url,
    "http://127.0.0.1:8789": restored.url,
    "http://127.0.0.1:9000": hook.url,
  });
  await eventually(() => expect(hook.requests[0]?.text).toContain("[1450]"));
  for (const copy of [mirror, restored]) {
    expect(await rowsOf(copy.tree("SELECT rpm FROM root.farm.p1"))).toEqual([[1000, 1450]]);
  }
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
