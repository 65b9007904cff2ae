import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { Miniflare } from "miniflare";
import { expect, onTestFinished, test } from "vitest";
import { PROJECT_DIR } from "../../../cli/serve/config.ts";
import { openDiscovery } from "../../../plugins/discoverers/discovery.ts";
import { DISCOVERERS } from "../../../plugins/discoverers/index.ts";
import { createRegistry } from "../../../plugins/registry.ts";

/** The manual's code, importing what it would from its place among the discoverers. */
async function importExample() {
  const manual = await readFile(join(PROJECT_DIR, "docs/internals/extending.md"), "utf8");
  const code = /```ts\n(.*?)```/s
    .exec(manual)[1]
    .replaceAll(/(?<=from ")[^"]+/g, (path) => resolve(PROJECT_DIR, "plugins/discoverers", path));
  const directory = await mkdtemp(join(tmpdir(), "headrace-example-"));
  onTestFinished(() => rm(directory, { recursive: true }));
  await writeFile(join(directory, "r2.ts"), code);
  return import(join(directory, "r2.ts"));
}

test("the manual's discoverer works as it is printed", async () => {
  const { r2Discoverer } = await importExample();
  const miniflare = new Miniflare({
    modules: true,
    script: "export default {}",
    r2Buckets: ["LAKE"],
    cf: false,
  });
  onTestFinished(() => miniflare.dispose());
  const env = { LAKE: await miniflare.getR2Bucket("LAKE") };
  const discovery = await openDiscovery(
    {
      "table.discoverer.type": "R2",
      "table.discoverer.r2.binding": "LAKE",
      "table.discoverer.r2.key": "tables.txt",
    },
    { dialect: "table", env },
    createRegistry("discoverer", [...DISCOVERERS.factories, r2Discoverer]),
  );
  await expect(discovery.discover()).rejects.toThrow(/r2 discoverer failed.*not in the bucket/);
  await env.LAKE.put("tables.txt", "Farm.Pumps\r\n\nfarm.fans\n");
  expect(await discovery.discover()).toEqual({ names: ["farm.fans", "farm.pumps"], malformed: [] });
});

test("two discoverers with one identifier are both named", () => {
  const rival = { identifier: "JDBC", name: "rival" };
  expect(() => createRegistry("discoverer", [...DISCOVERERS.factories, rival])).toThrow(
    /both "jdbc".*and "rival"/,
  );
});
