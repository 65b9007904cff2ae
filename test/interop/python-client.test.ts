import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { examplesOf } from "../support/manual.ts";
import { startService } from "../support/service.ts";
import { pythonWith, run } from "./support/tools.ts";

const CLIENT_DIR = fileURLToPath(new URL("../../clients/python", import.meta.url));
const TOOLS = [
  "pytest==9.2.0",
  "ruff==0.17.8",
  "mypy==2.5.0",
  "pandas==3.1.2",
  "pandas-stubs==3.1.2.261202",
];

let service: Awaited<ReturnType<typeof startService>>;
let installed: string;
let interpreter: string;

function python(...args: string[]): Promise<string> {
  const env = { PYTHONPATH: installed, HEADRACE_URL: service.url };
  return run(interpreter, args, { cwd: CLIENT_DIR, env });
}

beforeAll(async () => {
  interpreter = await pythonWith("client", TOOLS);
  // The tools are cached, so the client goes beside them, afresh in every run.
  installed = await mkdtemp(join(tmpdir(), "headrace-python-"));
  await run(interpreter, ["-m", "pip", "install", "--quiet", "--target", installed, CLIENT_DIR]);
  service = await startService();
});

afterAll(async () => {
  await service?.stop();
  if (installed) await rm(installed, { recursive: true, force: true });
});

test("its tests pass against the service", async () => {
  expect(await python("-m", "pytest", "-q")).toMatch(/\n\d+ passed in /);
});

test("ruff and mypy find nothing", async () => {
  expect(await python("-m", "ruff", "check")).toContain("All checks passed");
  expect(await python("-m", "ruff", "format", "--check")).toContain("already formatted");
  expect(await run(interpreter, ["-m", "mypy"], { cwd: CLIENT_DIR })).toContain("no issues found");
});

test("it needs nothing but the standard library", async () => {
  // -S leaves out site-packages, where pandas is.
  const code =
    "import os, headrace; print(headrace.Headrace(os.environ['HEADRACE_URL']).request('GET', '/ping')['code'])";
  expect(await python("-S", "-c", code)).toBe("200\n");
});

test("it converts date-times by the service's precision without being told it", async () => {
  const fine = await startService({ vars: { HEADRACE_TIMESTAMP_PRECISION: "us" } });
  onTestFinished(() => fine.stop());
  const code = `
import pandas as pd
from headrace import Headrace
connect = lambda: Headrace("${fine.url}", password="root")
frame = pd.DataFrame({"v": [1]}, index=pd.to_datetime(["2026-01-02"]))
connect().write_dataframe(frame, device="root.a.d")
print(connect().sql("SELECT v FROM root.a.d").to_pandas()["Time"][0])`;
  expect(await python("-c", code)).toBe("2026-01-02 00:00:00+00:00\n");
  expect((await fine.tree("SELECT v FROM root.a.d")).rows).toEqual([
    [Date.UTC(2026, 0, 2) * 1000, 1],
  ]);
});

test("the manual's examples run", async () => {
  const code = examplesOf("docs/guides/clients.md", "python", service.url).join("\n");
  expect(await python("-c", code)).toBe("[7.5]\nWriterTotals(points=1000, expired_rows=0)\n");
});
