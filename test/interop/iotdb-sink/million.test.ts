import { expect, test } from "vitest";
import { eventually } from "../../support/eventually.ts";
import { seeded } from "../../unit/tsfile/samples.ts";
import { createPipe, expectSameResult, peers, query, startPeers } from "./peers.ts";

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
    rows += (await expectSameResult(`SELECT * FROM root.million.${id}`)).Time.length;
    const sql = `SELECT time, ${NAMES} FROM t WHERE id = '${id}' ORDER BY time`;
    rows += (await expectSameResult(sql, "million")).time.length;
  }
  const written = 2 * DEVICES * ROUNDS * ROWS;
  expect(rows).toBeLessThan(written);
  expect(rows).toBeGreaterThan(0.95 * written);
});
