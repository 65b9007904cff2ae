import { spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";

const MAY_IMPORT = {
  core: [],
  formats: ["core"],
  schema: ["core"],
  storage: ["core", "formats"],
  plugins: ["core", "formats", "schema", "storage"],
  "durable-objects": ["core", "formats", "schema", "storage", "plugins"],
  workers: ["core", "formats", "schema", "storage", "plugins", "durable-objects"],
  clients: ["core", "formats"],
  console: ["core", "formats", "clients"],
  cli: ["core", "formats", "storage", "plugins", "clients"],
};
const DIRECTORIES = [...Object.keys(MAY_IMPORT), "bench", "scripts", "test"];
const PLATFORM = [
  "cloudflare:workers",
  "@cloudflare/workers-types",
  "hono",
  "hono/cors",
  "@hono/zod-openapi",
  "drizzle-orm",
  "drizzle-orm/d1",
];
const PURE = ["core", "formats"];

/** From each depth of each directory, an import of every other directory and of the platform. */
const FILES = Object.entries(MAY_IMPORT).flatMap(([from, allowed]) =>
  [0, 1, 2].map((depth) => {
    const root = "../".repeat(depth + 1);
    const others = DIRECTORIES.filter((to) => to !== from).flatMap((to) =>
      ["x.ts", "storage/x.ts"].map((file) => [`${root}${to}/${file}`, allowed.includes(to)]),
    );
    return {
      path: `${from}/${"a/".repeat(depth)}probe.ts`,
      imports: [...others, ...PLATFORM.map((name) => [name, !PURE.includes(from)])],
    };
  }),
);

test("the lint rule refuses exactly the imports that point the wrong way", () => {
  const root = mkdtempSync(join(tmpdir(), "headrace-imports-"));
  onTestFinished(() => rmSync(root, { recursive: true }));
  const { overrides } = JSON.parse(readFileSync("biome.json", "utf8"));
  writeFileSync(join(root, "biome.json"), JSON.stringify({ overrides }));
  for (const { path, imports } of FILES) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    const lines = imports.map(([name], at) => `import type { T${at} } from "${name}";`);
    writeFileSync(join(root, path), lines.join("\n"));
  }
  const biome = createRequire(import.meta.url).resolve("@biomejs/biome/bin/biome");
  const { stdout } = spawnSync(
    process.execPath,
    [biome, "lint", "--skip=correctness", "--reporter=github", "--max-diagnostics=none"],
    { cwd: root, encoding: "utf8" },
  );
  const refusals = stdout.matchAll(/^::error title=\S*noRestrictedImports,file=(.*?),line=(\d+)/gm);
  const refused = new Set(
    Array.from(refusals, ([, path, line]) => `${path.replace(`${root}/`, "")}:${line}`),
  );
  const misjudged = FILES.flatMap(({ path, imports }) =>
    imports.flatMap(([name, isAllowed], at) =>
      refused.has(`${path}:${at + 1}`) === isAllowed ? `${path} imports ${name}` : [],
    ),
  );
  expect(misjudged).toEqual([]);
});
