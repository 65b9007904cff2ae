import { expect, test } from "vitest";
import { eventually } from "../../support/eventually.ts";
import { seeded } from "../../unit/tsfile/samples.ts";
import {
  createPipe,
  dropAfterTest,
  execute,
  expectSameResult,
  peers,
  query,
  startPeers,
} from "./peers.ts";

startPeers();

const DEVICES = 10;
const ROUNDS = 10;
const ROWS = 1000;
const FIELDS = ["DOUBLE", "INT64", "INT32", "FLOAT", "DOUBLE"];
const NAMES = FIELDS.map((_, at) => `s${at}`);
const devices = Array.from({ length: DEVICES }, (_, at) => `d${at}`);
const random = seeded(6667);

/** Gives the number of points. With `holes`, a third of the cells are null. */
async function write(timestamps: number[], holes: boolean): Promise<number> {
  const fields = () =>
    FIELDS.map((type, at) => ({
      name: NAMES[at],
      type,
      category: "FIELD",
      values: timestamps.map(() => {
        if (holes && random(3) === 0) return null;
        return type.startsWith("INT") ? random(1e9) : random(4000) / 4;
      }),
    }));
  const tablets = devices.flatMap((id, at) => {
    const tag = { name: "id", type: "STRING", category: "TAG", values: timestamps.map(() => id) };
    return [
      { model: "tree", device: `root.million.${id}`, aligned: at % 2 === 0, columns: fields() },
      { model: "table", database: "million", table: "t", columns: [tag, ...fields()] },
    ].map((tablet) => ({ ...tablet, timestamps }));
  });
  return (await peers.service.write(...tablets)).points;
}

/** New rows, then overwrites anywhere before them in no order, then a deletion in each model. */
async function playRound(round: number): Promise<number> {
  const { service } = peers;
  const end = (round + 1) * ROWS;
  const fresh = Array.from({ length: ROWS }, (_, row) => round * ROWS + row);
  const old = Array.from({ length: ROWS / 10 }, () => random(end));
  const points = (await write(fresh, false)) + (await write(old, true));
  const [from, device] = [random(end), devices[random(DEVICES)]];
  const range = `time >= ${from} AND time < ${from + 300}`;
  await service.tree(`DELETE FROM root.million.${device}.${round % 2 ? "*" : "s1"} WHERE ${range}`);
  await service.table(`DELETE FROM t WHERE id = '${device}' AND ${range}`, "million");
  return points;
}

/** A row that differs is asked for alone, because of the fault that the next test shows. */
async function expectSameRows(sql: string, database?: string): Promise<number> {
  const [ours, theirs] = await Promise.all(
    [peers.service, peers.theirs].map((client) => query(client, `${sql} ORDER BY time`, database)),
  );
  const times = ours.time ?? ours.Time;
  expect(theirs.time ?? theirs.Time, sql).toEqual(times);
  const names = Object.keys(ours);
  const misread = times.filter((_, row) => names.some((n) => ours[n][row] !== theirs[n][row]));
  expect(misread.length, sql).toBeLessThan(10);
  for (const time of misread) await expectSameResult(`${sql} AND time = ${time}`, database);
  return times.length;
}

test("IoTDB alone can fill a null from the oldest of three files when it reads a range", async () => {
  dropAfterTest("root.misread");
  for (const sql of [
    "INSERT INTO root.misread.d(time, v, w) ALIGNED VALUES (1, 1, 1), (2, 1, 1), (3, 1, 1)",
    "INSERT INTO root.misread.d(time, v, w) ALIGNED VALUES (0, 2, 2), (2, 2, 2)",
    "INSERT INTO root.misread.d(time, v, w) ALIGNED VALUES (1, 3, 3), (2, null, 3)",
  ]) {
    await execute(peers.theirs, sql);
    await execute(peers.theirs, "FLUSH root.misread");
  }
  const read = async (where) =>
    (await query(peers.theirs, `SELECT v, w FROM root.misread.d ${where}`))["root.misread.d.v"];
  expect(await read("WHERE time = 2")).toEqual([2]);
  expect(await read("")).toEqual([2, 3, 1, 1]);
});

test("a million points with overwrites and deletions outlast a restart of IoTDB", async () => {
  const { service, iotdb, theirs } = peers;
  await service.tree("CREATE DATABASE root.million WITH DATA_REGION_GROUP_NUM=2");
  await service.table("CREATE DATABASE million WITH (DATA_REGION_GROUP_NUM=2)");
  let points = 0;
  let round = 0;
  const playUntil = async (last: number) => {
    while (round < last) points += await playRound(round++);
  };
  for (const last of [2, 3]) {
    await playUntil(last);
    await Promise.all([service.tree("FLUSH"), service.table("FLUSH")]);
  }

  const source = { inclusion: "data" };
  const pipes = [await createPipe("root.million", source), await createPipe("million", source)];
  await playUntil(5);
  await eventually(async () => {
    const { Time } = await query(theirs, `SELECT s0 FROM root.million.* WHERE time >= ${4 * ROWS}`);
    expect(Time.length).toBeGreaterThan(0);
  }, 120_000);
  const restarted = iotdb.restart();
  await playUntil(ROUNDS - 1);
  await Promise.all(pipes.map((pipe) => pipe.reaches({ lastError: expect.any(String) })));
  await restarted;
  // Spares the wait for the next retry.
  await service.advanceClock(60_000);
  await playUntil(ROUNDS);
  await Promise.all(pipes.map((pipe) => pipe.drained()));
  expect(points).toBeGreaterThan(1_000_000);

  let rows = 0;
  for (const id of devices) {
    rows += await expectSameRows(`SELECT * FROM root.million.${id} WHERE time >= 0`);
    rows += await expectSameRows(`SELECT time, ${NAMES} FROM t WHERE id = '${id}'`, "million");
  }
  const written = 2 * DEVICES * ROUNDS * ROWS;
  expect(rows).toBeLessThan(written);
  expect(rows).toBeGreaterThan(0.95 * written);
});
