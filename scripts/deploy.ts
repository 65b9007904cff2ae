/**
 * `npm run deploy`: makes what wrangler.toml names and the account lacks, then deploys. Every step
 * looks before it acts, so a run may be repeated, and finishes one that was interrupted.
 */
import { spawnSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { Command } from "commander";
import {
  bindingVariables,
  PROJECT_DIR,
  readWorkerConfig,
  type WorkerConfig,
} from "../cli/serve/config.ts";
import { messageOf } from "../core/errors.ts";
import { WRANGLER_BIN, WRANGLER_ENV } from "./wrangler.ts";

const SECRET_NAMES = ["HEADRACE_ROOT_PASSWORD", "HEADRACE_SECRET_KEY"];
const SECRET_BYTES = 32;
/** The Worker applies every migration itself at first use, and accepts tables that it finds. */
const FIRST_MIGRATION = "schema/migrations/metadata/0000_metadata.sql";
const NO_SUCH_BUCKET = /\[code: 10006\]/;
const NO_SUCH_OBJECT = /The specified key does not exist/;
/** The object in `FILES` that names the Worker whose files those are. */
const OWNER_KEY = "owner.json";
const NO_SUCH_WORKER = /Worker "[^"]*" not found|\[code: 10007\]/;

/**
 * Gives wrangler's output, or null if it fails in the way that `absent` describes. Any other
 * failure throws: to take it for absence would replace a secret that is in use.
 */
function wrangler(args: string[], absent?: RegExp): string | null {
  const { status, stdout, stderr, error } = spawnSync(process.execPath, [WRANGLER_BIN, ...args], {
    cwd: PROJECT_DIR,
    env: { ...WRANGLER_ENV, FORCE_COLOR: "0" },
    encoding: "utf8",
  });
  if (status === 0) return stdout;
  if (absent?.test(stderr)) return null;
  throw new Error(`wrangler ${args.join(" ")} failed:\n${error?.message ?? stdout + stderr}`);
}

/** With the terminal, since a deployment reports progress and may ask for a subdomain. */
function wranglerDeploy(args: string[]): void {
  const variables = Object.entries(bindingVariables(readWorkerConfig())).flatMap((pair) => [
    "--var",
    pair.join(":"),
  ]);
  const { status } = spawnSync(process.execPath, [WRANGLER_BIN, "deploy", ...args, ...variables], {
    cwd: PROJECT_DIR,
    env: WRANGLER_ENV,
    stdio: "inherit",
  });
  if (status !== 0) throw new Error("wrangler deploy failed. Mend the cause and run this again.");
}

function listedNames(args: string[], absent?: RegExp): string[] {
  const output = wrangler(args, absent) ?? "[]";
  // A notice, such as that of a proxy, may come before the list.
  const list = /^\[.*\]$/ms.exec(output)?.[0];
  if (list === undefined) throw new Error(`wrangler ${args.join(" ")} gave no list:\n${output}`);
  return JSON.parse(list).map((item: { name: string }) => item.name);
}

function jurisdictionFlag({ jurisdiction }: { jurisdiction?: string }): string[] {
  return jurisdiction ? ["--jurisdiction", jurisdiction] : [];
}

function createBuckets({ r2_buckets }: WorkerConfig): void {
  for (const bucket of r2_buckets) {
    const args = [bucket.bucket_name, ...jurisdictionFlag(bucket)];
    const exists = wrangler(["r2", "bucket", "info", ...args], NO_SUCH_BUCKET) !== null;
    if (!exists) wrangler(["r2", "bucket", "create", ...args]);
    console.log(`R2 bucket ${bucket.bucket_name}: ${exists ? "exists" : "created"}`);
  }
}

/** Deployments name their files alike, so two in one bucket would overwrite each other's. */
function claimFiles({ name, r2_buckets }: WorkerConfig): void {
  for (const bucket of r2_buckets.filter(({ binding }) => binding === "FILES")) {
    const object = [`${bucket.bucket_name}/${OWNER_KEY}`, "--remote", ...jurisdictionFlag(bucket)];
    const stored = wrangler(["r2", "object", "get", ...object, "--pipe"], NO_SUCH_OBJECT);
    if (stored === null) {
      withFile({ worker: name }, (file) =>
        wrangler(["r2", "object", "put", ...object, "--file", file]),
      );
    } else if (!stored.includes(JSON.stringify({ worker: name }))) {
      throw new Error(
        `The bucket ${bucket.bucket_name} holds the files of another deployment: ${stored.trim()}. ` +
          "Give FILES another bucket_name in wrangler.toml.",
      );
    }
  }
}

/** Lends `use` a JSON file that only this user can read. */
function withFile(content: object, use: (file: string) => void): void {
  const directory = mkdtempSync(join(tmpdir(), "headrace-deploy-"));
  try {
    const file = join(directory, "content.json");
    writeFileSync(file, JSON.stringify(content), { mode: 0o600 });
    use(file);
  } finally {
    rmSync(directory, { recursive: true, force: true });
  }
}

function createDatabases({ account_id, d1_databases }: WorkerConfig): void {
  const existing = listedNames(["d1", "list", "--json"]);
  for (const { binding, database_name: name } of d1_databases) {
    const exists = existing.includes(name);
    if (!exists) wrangler(["d1", "create", name]);
    if (!exists && binding === "METADATA") {
      const sql = readFileSync(join(PROJECT_DIR, FIRST_MIGRATION), "utf8");
      // wrangler finds a database by its name only under a configuration that does not list it.
      withFile({ account_id }, (config) =>
        wrangler(["d1", "execute", name, "--remote", "--config", config, "--command", sql]),
      );
    }
    console.log(`D1 database ${name}: ${exists ? "exists" : "created"}`);
  }
}

/** Cloudflare never shows a secret again, so one made here is on disk before it is sent. */
function keep(worker: string, secrets: Record<string, string>): string {
  const file = resolve(".headrace", `secrets-${worker}-${Date.now()}.json`);
  mkdirSync(".headrace", { recursive: true });
  const text = `${JSON.stringify(secrets, null, 2)}\n`;
  writeFileSync(file, text, { mode: 0o600, flag: "wx", flush: true });
  return file;
}

function deploy(config: WorkerConfig): void {
  const existing = listedNames(["secret", "list", "--format", "json"], NO_SUCH_WORKER);
  createBuckets(config);
  claimFiles(config);
  createDatabases(config);

  const given: Record<string, string> = {};
  const generated: Record<string, string> = {};
  for (const name of SECRET_NAMES) {
    const value = process.env[name];
    if (existing.includes(name)) {
      console.log(`Secret ${name}: kept${value ? "; the environment's value is not used" : ""}`);
      continue;
    }
    if (value) given[name] = value;
    else generated[name] = randomBytes(SECRET_BYTES).toString("hex");
    console.log(`Secret ${name}: ${value ? "from the environment" : "generated"}`);
  }
  if (Object.keys(generated).length > 0) {
    console.log(`Generated secrets are in ${keep(config.name, generated)}. Store them safely.`);
  }
  deployWith({ ...given, ...generated });
}

/** Secrets go up with the code, so that no version runs without them, and in no command line. */
function deployWith(secrets: Record<string, string>, flags: string[] = []): void {
  if (Object.keys(secrets).length === 0) wranglerDeploy(flags);
  else withFile(secrets, (file) => wranglerDeploy([...flags, "--secrets-file", file]));
}

function rehearse({ name, r2_buckets, d1_databases }: WorkerConfig): void {
  const resources = [
    ...r2_buckets.map((bucket) => `R2 bucket ${bucket.bucket_name}`),
    ...d1_databases.map((database) => `D1 database ${database.database_name}`),
    ...SECRET_NAMES.map(
      (secret) => `secret ${secret}, ${process.env[secret] ? "from the environment" : "generated"}`,
    ),
  ];
  console.log(`A real run deploys the Worker ${name}, and first creates what is missing of:`);
  for (const resource of resources) console.log(`  ${resource}`);
  deployWith(Object.fromEntries(SECRET_NAMES.map((secret) => [secret, "dry run"])), ["--dry-run"]);
}

const { dryRun } = new Command("npm run deploy --")
  .description("Create what the Cloudflare account lacks, and deploy.")
  .option("--dry-run", "show the plan and build the Worker, without contacting Cloudflare")
  .parse()
  .opts();

try {
  // `npm run deploy --dry-run`, without the two dashes, reaches this script only as a variable.
  const isDry = dryRun || process.env.npm_config_dry_run === "true";
  (isDry ? rehearse : deploy)(readWorkerConfig());
} catch (error) {
  console.error(`error: ${messageOf(error)}`);
  process.exitCode = 1;
}
