import { mkdir, readdir, rm, stat, symlink, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { beforeAll, expect, onTestFinished, test } from "vitest";
import { PROJECT_DIR } from "../../../cli/serve/config.ts";
import manifest from "../../../package.json" with { type: "json" };
import { Client } from "../../support/client.ts";
import { eventually } from "../../support/eventually.ts";
import { examplesOf, runShell } from "../../support/manual.ts";
import { startService } from "../../support/service.ts";
import { ThriftClient } from "../../support/thrift.ts";
import { run } from "../support/tools.ts";
import { copySources, launch, scratchDir } from "./support.ts";

const START_MS = 180_000;
const TSC = join(PROJECT_DIR, "node_modules/typescript/bin/tsc");
/** Compiles only if the types are there and are not `any`. */
const MISUSE = `
import { Headrace } from "headrace/client";
import { TsFileWriter } from "headrace/tsfile";
// @ts-expect-error
new Headrace({ url: 8787 });
// @ts-expect-error
new TsFileWriter().finish().nothing;`;

const scratch = await scratchDir();
const repository = join(scratch, "repository");
const git = (...args) =>
  run("git", ["-c", "user.name=test", "-c", "user.email=test@example.com", ...args], {
    cwd: repository,
  });

beforeAll(async () => {
  await copySources(repository);
  await git("init", "--quiet");
  await git("add", "--all");
  await git("commit", "--quiet", "--no-gpg-sign", "--message=Sources");
});

async function tarball(directory = ".", name = "headrace") {
  const modules = join(repository, "node_modules");
  await symlink(join(PROJECT_DIR, "node_modules"), modules);
  await run("npm", ["pack", directory, "--pack-destination", scratch], { cwd: repository });
  await rm(modules);
  return join(scratch, `${name}-${manifest.version}.tgz`);
}

/** Gives the directory of a new project that has installed it. */
async function install(name, specifier) {
  const cwd = join(scratch, name);
  await mkdir(cwd);
  await writeFile(join(cwd, "package.json"), '{"type":"module"}');
  const nodeTypes = `@types/node@${manifest.devDependencies["@types/node"]}`;
  const flags = ["--prefer-offline", "--no-audit", "--no-fund"];
  await run("npm", ["install", ...flags, specifier, nodeTypes], { cwd });
  return cwd;
}

const node = (cwd, file) => run(process.execPath, [file], { cwd, env: { FORCE_COLOR: "0" } });

function compile(cwd, ...files) {
  const options = ["--strict", "--module", "nodenext", "--target", "es2023", "--types", "node"];
  return run(process.execPath, [TSC, ...options, ...files], { cwd });
}

async function listening(output) {
  await eventually(() => expect(output()).toMatch(/listening on \S+\n|error/), START_MS);
  expect(output()).toContain("listening on");
  return /listening on (\S+)/.exec(output())[1];
}

test.for([
  { from: "tarball", specifier: () => tarball() },
  { from: "git", specifier: () => `git+file://${repository}` },
])("installed from $from, it serves and imports with types", async ({ from, specifier }) => {
  const cwd = await install(from, await specifier());
  const headrace = ["npx", "--no", "--", "headrace"];
  const output = launch([...headrace, "serve", "--demo", "--port", "0", "--thrift-port", "0"], cwd);
  const url = await listening(output);
  const session = await ThriftClient.connect(Number(/Thrift is on \S+:(\d+)/.exec(output())[1]));
  expect(await session.logIn()).toBe(200);
  expect((await session.sql("SHOW VERSION")).columns).toEqual(["Version", "BuildInfo"]);
  const client = new Client(url, "root");
  await eventually(async () => {
    expect((await client.tree("SELECT LAST * FROM root.wind.**")).rows).not.toEqual([]);
    expect((await client.table("SELECT * FROM wind.turbines LIMIT 1")).rows).not.toEqual([]);
  }, START_MS);
  expect(await (await fetch(url)).text()).toContain("<title>");

  // Left out are the commands that never end: the demo is running, and the relay has its own tests.
  const commands = examplesOf("docs/reference/cli.md", "sh", url)
    .flatMap((block) => block.split("\n"))
    .filter((line) => !/headrace (serve|gateway|relay|tail)/.test(line));
  const setUp = `export HEADRACE_URL=${url} PATH="$PWD/node_modules/.bin:$PATH"`;
  expect(await runShell([setUp, ...commands].join("\n"), cwd)).toContain("root.wind.");
  expect((await client.table("SELECT count(*) FROM archive.turbines")).rows[0][0]).toBeGreaterThan(
    0,
  );

  // The demo has data of its own, which the manual's example must not meet.
  const [clientExample] = examplesOf("docs/guides/clients.md", "ts", url);
  await writeFile(
    join(cwd, "client.ts"),
    clientExample.replaceAll("farm", "installed").replace("headrace-client", "headrace/client"),
  );
  await writeFile(join(cwd, "tsfile.ts"), examplesOf("docs/reference/tsfile.md", "ts", url)[0]);
  await writeFile(join(cwd, "misuse.ts"), MISUSE);
  await compile(cwd, "client.ts", "tsfile.ts", "misuse.ts");
  expect(await node(cwd, "client.js")).toBe("[ 5, 7 ]\n");
  expect(await node(cwd, "tsfile.js")).toContain("8.25 1000n 7.5");
});

test("the client installs without the server, and runs its examples", async () => {
  const packed = await tarball("./clients/typescript", "headrace-client");
  expect((await stat(packed)).size).toBeLessThan(100_000);
  const cwd = await install("client", packed);
  const installed = await readdir(join(cwd, "node_modules"));
  expect(installed.filter((name) => !/^[.@]|-types$/.test(name))).toEqual([
    "headrace-client",
    "ws",
  ]);

  const service = await startService();
  onTestFinished(() => service.stop());
  const [manual] = examplesOf("docs/guides/clients.md", "ts", service.url);
  const [readme] = examplesOf("clients/typescript/README.md", "ts", service.url);
  await writeFile(join(cwd, "manual.ts"), `${manual}\n// @ts-expect-error\n() => client.sql(1);`);
  await writeFile(join(cwd, "readme.ts"), readme);
  await compile(cwd, "manual.ts", "readme.ts");
  expect(await node(cwd, "manual.js")).toBe("[ 5, 7 ]\n");
  expect(await node(cwd, "readme.js")).toContain("1450");
});

test("a fresh clone starts with one command", async () => {
  const cwd = join(scratch, "clone");
  await git("clone", "--quiet", ".", cwd);
  const env = { npm_config_prefer_offline: "true" };
  const url = await listening(launch(["npm", "start", "--", "--port", "0"], cwd, env));
  expect((await new Client(url, "root").tree("SHOW DATABASES")).rows).toEqual([]);
  const version = await run(process.execPath, ["cli/bin.js", "--version"], { cwd });
  expect(version).toBe(`${manifest.version}\n`);
});
