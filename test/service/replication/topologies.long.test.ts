import { afterAll, beforeAll, expect, test } from "vitest";
import { eventually, type Service, startService } from "../../support/service.ts";
import {
  agreed,
  drained,
  expectQuiet,
  pipe,
  range,
  sinkTo,
  TABLE,
  tableTablet,
  treeTablet,
} from "./support.ts";

let sites: Service[];
beforeAll(async () => {
  sites = await Promise.all(range(1, 3).map(() => startService()));
});
afterAll(() => Promise.all(sites.map((site) => site.stop())));

const PAIR = [
  [0, 1],
  [1, 0],
];
const RING = [
  [0, 1],
  [1, 2],
  [2, 0],
];
const MESH = [...RING, ...RING.map(([from, to]) => [to, from])];

async function connect(n: string, links: number[][], forwards: boolean): Promise<Service[]> {
  for (const [from, to] of links) {
    const source = { inclusion: "all", pattern: `root.${n}`, "database-name": n };
    const add = (more: object) =>
      pipe(sites[from], `${n}_${to}`, { ...source, ...more }, sinkTo(sites[to]));
    for (const more of forwards ? [{}, TABLE] : [{ "mode.double-living": "true" }]) await add(more);
  }
  return sites.slice(0, Math.max(...links.flat()) + 1);
}

test.for([
  { n: "pair", shape: "a double-living pair", links: PAIR, forwards: false },
  { n: "mesh", shape: "a double-living mesh of three", links: MESH, forwards: false },
  { n: "ring", shape: "a ring of three forwarding pipes", links: RING, forwards: true },
  {
    n: "web",
    shape: "a forwarding mesh, where all arrives by two ways,",
    links: MESH,
    forwards: true,
  },
])("$shape agrees and goes quiet", { timeout: 120_000 }, async ({ n, links, forwards }) => {
  const all = await connect(n, links, forwards);
  const [first, second] = all;
  const last = all[all.length - 1];
  await first.tree(`CREATE DATABASE root.${n} WITH DATA_REGION_GROUP_NUM=2`);
  await second.table(`CREATE DATABASE ${n} WITH (DATA_REGION_GROUP_NUM=2)`);
  await last.tree(`CREATE USER ${n}_user 'hunter22'`);
  await agreed(n, ...all);
  await Promise.all(
    all.map((site, at) => {
      const points = { 1: at, 2: at };
      return site.write(
        treeTablet(`root.${n}.d${at}`, points),
        ...["t", "u"].map((table) => tableTablet(`${n}.${table}`, `p${at}`, points)),
      );
    }),
  );
  await agreed(n, ...all);
  await first.tree(`DELETE FROM root.${n}.** WHERE time = 1`);
  await first.tree(`GRANT SYSTEM ON root.** TO USER ${n}_user`);
  await second.tree(`DELETE TIMESERIES root.${n}.d0.s`);
  await second.table(`DROP TABLE ${n}.u`);
  await last.table(`DELETE FROM ${n}.t WHERE time = 2`);
  await last.table(`ALTER TABLE ${n}.t ADD COLUMN w TEXT FIELD`);
  expect(await agreed(n, ...all)).toMatchObject({
    [`tree: SELECT * FROM root.${n}.**`]: [[2, ...range(1, all.length - 1)].join(" ")],
    [`table: SELECT * FROM ${n}.t`]: all.map((_, at) => `1 p${at} ${at} null`),
    [`table: SHOW TABLES DETAILS FROM ${n}`]: [expect.stringMatching(/^t /)],
    [`tree: LIST PRIVILEGES OF USER ${n}_user`]: [expect.stringContaining("SYSTEM")],
  });
  await last.tree(`DELETE DATABASE root.${n}`);
  await first.table(`DROP DATABASE ${n}`);
  await second.tree(`DROP USER ${n}_user`);
  expect(Object.values(await agreed(n, ...all))).toEqual([[], [], [], []]);
  await expectQuiet(...all);
});

test("a pair that is joined when both hold data exchanges it, and sends none back", async () => {
  const n = "joined";
  const pair = sites.slice(0, 2);
  for (const [at, site] of pair.entries()) {
    await site.write(
      treeTablet(`root.${n}.d${at}`, { 1: at }),
      tableTablet(`${n}.t`, `p${at}`, { 1: at }),
    );
  }
  await connect(n, [PAIR[0]], false);
  await drained(...pair);
  await pair[0].write(treeTablet(`root.${n}.d0`, { 1: 7 }));
  await connect(n, [PAIR[1]], false);
  expect(await agreed(n, ...pair)).toMatchObject({
    [`tree: SELECT * FROM root.${n}.**`]: ["1 7 1"],
    [`table: SELECT * FROM ${n}.t`]: ["1 p0 0", "1 p1 1"],
  });
  for (const site of pair) {
    const { regions } = await site.ok("GET", "/v1/regions");
    expect(regions).toContainEqual(expect.objectContaining({ database: n, lastIndex: 2 }));
  }
});

test("a double-living pair, written on both sides while each is killed in turn, ends equal and quiet", {
  timeout: 180_000,
}, async () => {
  const n = "crash";
  const pair = await connect(n, PAIR, false);
  await pair[0].tree(`CREATE DATABASE root.${n} WITH DATA_REGION_GROUP_NUM=2`);
  await pair[1].table(`CREATE DATABASE ${n} WITH (DATA_REGION_GROUP_NUM=2)`);
  await agreed(n, ...pair);

  let isWriting = true;
  const writers = range(0, 3).map((id) => ({ id, site: pair[id % 2], acknowledged: 0 }));
  const writing = writers.map(async (writer) => {
    const { id, site } = writer;
    while (isWriting) {
      const time = writer.acknowledged + 1;
      // Time 0 is overwritten again and again, so a reordered or repeated batch would show.
      const points = { 0: time, [time]: time };
      await eventually(async () => {
        await site.write(
          treeTablet(`root.${n}.d${id}`, points),
          tableTablet(`${n}.t`, `p${id}`, points),
        );
        if (time % 10 === 0 && id < 2) await site.tree("FLUSH");
        if (time % 7 === 0)
          await site.table(`DELETE FROM ${n}.t WHERE id = 'p${id}' AND time = ${time - 1}`);
      }, 60_000);
      writer.acknowledged = time;
    }
  });
  const progress = async (among: typeof writers) => {
    const before = among.map(({ acknowledged }) => acknowledged);
    await eventually(
      () => expect(among.every(({ acknowledged }, at) => acknowledged > before[at] + 4)).toBe(true),
      60_000,
    );
  };
  try {
    for (const victim of [...pair, ...pair]) {
      await progress(writers);
      await victim.kill();
      await progress(writers.filter(({ site }) => site !== victim));
      await victim.restart();
    }
  } finally {
    isWriting = false;
    await Promise.all(writing);
  }

  for (const site of pair) await site.advanceClock(60_000);
  await agreed(n, ...pair);
  for (const { id, acknowledged } of writers) {
    const times = range(1, acknowledged);
    const kept = times.filter((time) => time % 7 !== 6 || time === acknowledged);
    const rowsOf = (of: number[]) => [[0, acknowledged], ...of.map((time) => [time, time])];
    const other = pair[1 - (id % 2)];
    expect((await other.tree(`SELECT s FROM root.${n}.d${id}`)).rows).toEqual(rowsOf(times));
    expect(
      (await other.table(`SELECT time, v FROM ${n}.t WHERE id = 'p${id}' ORDER BY time`)).rows,
    ).toEqual(rowsOf(kept));
  }
  await expectQuiet(...pair);
});
