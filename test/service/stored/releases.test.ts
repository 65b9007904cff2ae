import { mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { readManifest } from "../../../cli/backup/directory.ts";
import { restoreBackup } from "../../../cli/backup/restore.ts";
import { PROJECT_DIR, readWorkerConfig } from "../../../cli/serve/config.ts";
import { Headrace } from "../../../clients/typescript/index.ts";
import {
  backupIn,
  dataIn,
  keptVersions,
  receivedFrom,
  startRelease,
  thaw,
  unpack,
} from "../../releases/archive.ts";
import {
  type Debt,
  type Exchange,
  type Notes,
  pointsOf,
  SEALED_HEADER,
} from "../../releases/notes.ts";
import { eventually, type Recorder, type Service, startRecorder } from "../../support/service.ts";
import { detailsOf, grow } from "../growth/support.ts";
import { downloaded, MINUTE } from "../write/support.ts";

// A failure here means that stored data no longer opens: see docs/internals/stored-forms.md.

async function expectReplies(service: Service, exchanges: readonly Exchange[]) {
  for (const { method, path, body, options, reply } of exchanges) {
    const { status, body: answer } = await service.request(method, path, body, options);
    if (body?.sql?.startsWith("SHOW TABLES DETAILS")) {
      // It has gained columns at its end.
      const { length } = reply.body.columns;
      answer.columns = answer.columns.slice(0, length);
      answer.rows = answer.rows.map((row) => row.slice(0, length));
    }
    if (reply.body?.regions && answer.regions?.length > reply.body.regions.length) {
      // Its database has been given more since.
      const known = reply.body.regions.map((it) => it.region ?? it.id);
      answer.regions = answer.regions.filter((it) => known.includes(it.region ?? it.id));
    }
    expect({ status, body: answer }, `${method} ${path} ${body?.sql ?? ""}`).toMatchObject(reply);
  }
}

function expectPaid({ name, owed, inOrder }: Debt, got: string[]) {
  if (inOrder) expect(got, name).toEqual(owed);
  else expect(got.toSorted(), name).toEqual(owed.toSorted());
}

async function drainGroup(service: Service, debt: Debt) {
  const path = `/v1/groups/${debt.name}/subscriptions/${debt.name}`;
  const got: string[] = [];
  await eventually(async () => {
    for (;;) {
      const { messages } = await service.ok("POST", `${path}/poll`, { consumer: "later" });
      if (messages.length === 0) break;
      for (const { tablets = [], file, delete: deletion } of messages) {
        const rows = file ? await downloaded(service, file) : [];
        got.push(...pointsOf(tablets), ...rows.map(([time, value]) => `v@${time}=${value}`));
        if (deletion) got.push("delete");
      }
      await service.ok("POST", `${path}/commit`, { ids: messages.map(({ id }) => id) });
    }
    expect(await service.ok("GET", path)).toMatchObject({ lagEntries: 0, parked: 0 });
    expectPaid(debt, got);
  });
}

async function expectAllToGoOn(service: Service, notes: Notes, receiver: Recorder) {
  await expectReplies(service, [...notes.facts, ...notes.steps]);
  // Short leases run out, and what was backing off tries again.
  await service.advanceClock(2 * MINUTE);
  await Promise.all(notes.groups.map((debt) => drainGroup(service, debt)));
  await eventually(async () => {
    for (const pipe of (await service.ok("GET", "/v1/pipes?consensus=true")).pipes) {
      expect(pipe).toMatchObject({ remainingEvents: 0, parked: 0, lastError: null });
    }
    await expectReplies(service, notes.outcomes);
  });
  for (const debt of notes.pipes) expectPaid(debt, receivedFrom(receiver, debt.name));
  const secrets = new Set(receiver.requests.map(({ headers }) => headers[SEALED_HEADER.name]));
  expect([...secrets]).toEqual([SEALED_HEADER.value]);

  for (const statement of ["FLUSH", "COMPACT"]) {
    await Promise.all([service.tree(statement), service.table(statement)]);
  }
  await expectReplies(service, notes.facts);
  const { regions } = await service.ok("GET", "/v1/regions");
  expect(regions.filter(({ lastError }) => lastError !== null)).toMatchObject(notes.losses);
}

/** Every table that the migrations leave, as the last snapshot of each kind of database lists it. */
function declaredTables(): string[] {
  const migrations = join(PROJECT_DIR, "schema/migrations");
  return readdirSync(migrations).flatMap((kind) => {
    const meta = join(migrations, kind, "meta");
    const snapshots = readdirSync(meta).filter((name) => name.endsWith("_snapshot.json"));
    return Object.keys(
      JSON.parse(readFileSync(join(meta, snapshots.sort().at(-1)), "utf8")).tables,
    );
  });
}

async function tablesWithRows(query): Promise<string[]> {
  const tables = await query("SELECT name FROM sqlite_master WHERE type = 'table'");
  const filled = [];
  for (const { name } of tables.filter(({ name }) => !/^(_|sqlite_)/.test(name))) {
    if ((await query(`SELECT 1 FROM ${name} LIMIT 1`)).length > 0) filled.push(name);
  }
  return filled;
}

const versions = keptVersions();

describe.for(versions)("what %s stored", (version) => {
  let directory: string;
  let notes: Notes;
  let receiver: Recorder;
  let service: Service;
  beforeAll(async () => {
    directory = mkdtempSync(join(tmpdir(), "headrace-release-"));
    notes = unpack(version, directory);
    receiver = await startRecorder();
    service = await startRelease(dataIn(directory), notes.vars, receiver);
  });
  afterAll(async () => {
    await Promise.all([service?.stop(), receiver?.stop()]);
    rmSync(directory, { recursive: true, force: true });
  });

  // It comes first, since the product has not run until the clock is set.
  test.runIf(version === versions.at(-1))("has every class of object and every table", async () => {
    const classes = readWorkerConfig().durable_objects.bindings.map((it) => it.class_name);
    // A hub stores nothing.
    expect(classes.filter((name) => service.objects(name).length === 0)).toEqual([
      "MqttHub",
      "WriteHub",
      "GatewayHub",
    ]);
    const filled = await Promise.all([
      tablesWithRows((sql) => service.d1Sql(sql)),
      ...service.objects().map((it) => tablesWithRows((sql) => service.objectSql(it, sql))),
    ]);
    expect(declaredTables().filter((name) => !filled.flat().includes(name))).toEqual([]);
  });

  test("opens whole, and its groups and pipes go on with nothing lost or repeated", async () => {
    await thaw(service, notes);
    await expectAllToGoOn(service, notes, receiver);
  });

  test("is restored from its backup", async () => {
    const copy = await startRelease(join(directory, "restored"), notes.vars, receiver);
    onTestFinished(() => copy.stop());
    const client = new Headrace({ url: copy.url, user: "root", password: "root" });
    await restoreBackup(client, backupIn(directory), await readManifest(backupIn(directory)));
    await expectReplies(copy, notes.facts);
  });
});

test("every database of 0.1.0 can be given more regions, with its readers where they stood", async () => {
  const directory = mkdtempSync(join(tmpdir(), "headrace-release-"));
  const notes = unpack("0.1.0", directory);
  const receiver = await startRecorder();
  const service = await startRelease(dataIn(directory), notes.vars, receiver);
  onTestFinished(async () => {
    await Promise.all([service.stop(), receiver.stop()]);
    rmSync(directory, { recursive: true, force: true });
  });
  await thaw(service, notes);
  const { regions } = await service.ok("GET", "/v1/regions");
  for (const database of new Set<string>(regions.flatMap((it) => (it.dropped ? [] : it.database))))
    await grow(service, database, (await detailsOf(service, database)).DataRegionGroupNum + 2);
  await expectAllToGoOn(service, notes, receiver);
});

test("migrations are dated in order, since one dated before the last applied is passed over", () => {
  const migrations = join(PROJECT_DIR, "schema/migrations");
  for (const kind of readdirSync(migrations)) {
    const journal = JSON.parse(readFileSync(join(migrations, kind, "meta/_journal.json"), "utf8"));
    const dates = journal.entries.map(({ when }) => when);
    expect(dates, kind).toEqual([...new Set(dates)].sort((a, b) => a - b));
  }
});
