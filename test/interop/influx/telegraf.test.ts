import { spawn } from "node:child_process";
import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { recipesFor } from "../../../console/pages/first-data/snippets.ts";
import { eventually } from "../../support/eventually.ts";
import { type Service, startService } from "../../support/service.ts";
import { CACHE_DIR, run } from "../support/tools.ts";

const MODULE = "github.com/influxdata/telegraf/cmd/telegraf@v1.37.2";
/** All of Telegraf's plugins would take many times as long to build. */
const TAGS =
  "custom,inputs.file,inputs.mqtt_consumer,inputs.opcua,parsers.influx,parsers.json," +
  "outputs.influxdb,outputs.influxdb_v2,serializers.influx";
const GOBIN = join(CACHE_DIR, "telegraf");
const LINES = String.raw`pumps,id=p\ 1\,é rpm=1.5,n=9007199254740993i,u=7u,ok=true,note="a \"b\" \\" 1767323045006000000
pumps,id=p2 rpm="stopped" 1767323046000000000
pumps,id=p3 rpm=2.5 1767323047000000000
`;

let service: Service;
let recipes: string[];
beforeAll(async () => {
  await run("go", ["install", "-tags", TAGS, MODULE], { env: { GOBIN } });
  service = await startService();
  const manual = await readFile(
    new URL("../../../docs/guides/influxdb.md", import.meta.url),
    "utf8",
  );
  recipes = Array.from(manual.matchAll(/```toml\n(.*?)```/gs), ([, toml]) => toml);
});
afterAll(() => service?.stop());

async function telegraf(command, config) {
  const file = join(service.dataDir, "telegraf.conf");
  await writeFile(file, config);
  const { token } = await service.ok("POST", "/v1/tokens", {});
  const options = { env: { HEADRACE_TOKEN: token }, timeoutMs: 60_000 };
  return run(join(GOBIN, "telegraf"), [...command, "--config", file], options);
}

test.for(["plant", "first"])(
  "Telegraf writes to %s, and a bad line costs only itself",
  async (database) => {
    const input = join(service.dataDir, "input.lp");
    const log = join(service.dataDir, `${database}.log`);
    await writeFile(input, LINES);
    const output =
      database === "plant"
        ? recipes[0].replace("http://127.0.0.1:8787", service.url)
        : `[[outputs.influxdb]]\nurls=["${service.url}"]\ndatabase="first"\nusername="root"\npassword="root"`;
    const agent = `[agent]\nomit_hostname=true\nprecision="1ms"\nlogfile=${JSON.stringify(log)}`;
    const source = `[[inputs.file]]\nfiles=[${JSON.stringify(input)}]\ndata_format="influx"`;
    await telegraf(["--once"], [agent, source, output].join("\n"));
    expect(
      (await service.table("SELECT time, id, rpm, n, u, ok, note FROM pumps", database)).rows,
    ).toEqual([
      [1767323045006, "p 1,é", 1.5, 9007199254740993n, 7, true, 'a "b" \\'],
      [1767323047000, "p3", 2.5, null, null, null, null],
    ]);
    const logged = await readFile(log, "utf8");
    expect(logged).toContain("field type conflict");
    expect(logged).not.toContain("creation failed");
  },
);

test("the console's example sends to the database demo", async () => {
  const input = join(service.dataDir, "demo.lp");
  await writeFile(input, "m v=1 1767323045000000000\n");
  const source = `[[inputs.file]]\nfiles=[${JSON.stringify(input)}]\ndata_format="influx"`;
  await telegraf(["--once"], `${source}\n${recipesFor(service.url, "ms").Telegraf.text}`);
  expect((await service.table("SELECT v FROM m", "demo")).rows).toEqual([[1]]);
});

test("outputs.influxdb keeps a batch that meets an overload, and sends it again", async () => {
  const [input, file] = ["once.lp", "retry.conf"].map((name) => join(service.dataDir, name));
  await writeFile(input, "m v=1 1767323045000000000\n");
  // The input is read once, so only a retry can bring its point.
  await writeFile(
    file,
    `[agent]\nomit_hostname=true\ninterval="24h"\nround_interval=false\nflush_interval="200ms"
    [[inputs.file]]\nfiles=[${JSON.stringify(input)}]\ndata_format="influx"
    [[outputs.influxdb]]\nurls=["${service.url}"]\ndatabase="busy"\nusername="root"\npassword="root"`,
  );
  await service.failRpc({ className: "Region", method: "append", kind: "overloaded", times: 2 });
  const agent = spawn(join(GOBIN, "telegraf"), ["--config", file]);
  onTestFinished(() => void agent.kill("SIGKILL"));
  let logged = "";
  agent.stderr.on("data", (text) => {
    logged += text;
  });
  await eventually(async () => {
    expect((await service.table("SELECT v FROM m", "busy")).rows).toEqual([[1]]);
  }, 60_000);
  expect(logged).toContain("503");
});

test("Telegraf accepts the manual's recipes", async () => {
  expect(recipes).toHaveLength(3);
  await telegraf(["config", "check"], recipes.join("\n"));
  const misspelt = recipes.join("\n").replace("topic_tag", "topic_tags");
  await expect(telegraf(["config", "check"], misspelt)).rejects.toThrow(/topic_tags/);
});
