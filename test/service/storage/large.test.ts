/** Regions of more files and devices than one call carries. `npm run bench -- million` has the full size. */
import { beforeAll, describe, expect, test } from "vitest";
import { KIB, MIB } from "../../../core/limits.ts";
import { HISTORY_PAGE_FILES } from "../../../rpc/region.ts";
import { LargeRegion } from "../../support/large-region.ts";
import { sqlOn, useService } from "../sql/support.ts";

const service = useService();
const count = (length, value = (at) => at) => Array.from({ length }, (_, at) => value(at));

test.for(["table", "tree"])(
  "a %s's region that wakes reads few of its 10,000 files and devices",
  { timeout: 120_000 },
  async (model) => {
    const SIZE = 10_000;
    const region = new LargeRegion(service(), model, SIZE);
    await region.fill();
    for (const [name, step] of Object.entries(region.steps())) {
      const { rowsRead, bytes } = await region.costOf(step);
      expect(rowsRead, name).toBeLessThan(SIZE / 4);
      expect(bytes, name).toBeLessThan(128 * KIB);
    }
    for (const [name, step] of Object.entries(region.wholeSteps())) {
      const { rowsRead, bytes, calls } = await region.costOf(step);
      expect(rowsRead, name).toBeLessThan(1.5 * SIZE);
      expect(bytes / calls, name).toBeLessThan(MIB / 2);
    }
  },
);

test("a history of several pages keeps its order, through evictions and a compaction", async () => {
  const FILES = HISTORY_PAGE_FILES + 14;
  const path = "/v1/groups/g/subscriptions/paged";
  const write = async (time, value) => {
    const columns = [{ name: "v", type: "INT32", values: [value] }];
    await service().write({ model: "tree", device: "root.paged.d", timestamps: [time], columns });
    await service().tree("FLUSH root.paged");
  };
  await write(0, 1);
  await write(0, 2);
  // Copies of the first file come between it and the one that overwrites it.
  const { files } = await service().ok("GET", "/v1/files?database=root.paged");
  const run = (sql) => service().objectSql({ className: "Region", name: files[0].region }, sql);
  await run("UPDATE files SET entry = json_set(entry, '$.file.points', 16000000)");
  await run(`WITH RECURSIVE n(i) AS (SELECT 3 UNION ALL SELECT i + 1 FROM n WHERE i < ${FILES})
    INSERT INTO files (id, entry) SELECT i, json_set(entry, '$.id', i, '$.file.id', i, '$.file.version', i)
    FROM files, n WHERE id = 1`);
  await run(`UPDATE file_state SET state =
    json_set(state, '$.lastId', ${FILES}, '$.lastVersion', ${FILES}, '$.fileCount', ${FILES})`);
  await service().evict();
  await service().tree("CREATE TOPIC paged WITH ('path'='root.paged.**')");
  await service().ok("PUT", path, { ordered: true });
  const values = [];
  for (let polls = 1; values.length <= FILES; polls++) {
    const poll = { consumer: "c", waitMs: 30_000, maxMessages: 100 };
    const { messages } = await service().ok("POST", `${path}/poll`, poll);
    values.push(
      ...messages.flatMap(({ tablets }) => tablets.flatMap((it) => it.columns[0].values)),
    );
    await service().evict();
    await service().ok("POST", `${path}/commit`, { ids: messages.map(({ id }) => id) });
    if (polls > 1) continue;
    await write(0, 3);
    await run("UPDATE files SET entry = json_set(entry, '$.file.points', 1) WHERE id = 2");
    await service().tree("COMPACT root.paged");
  }
  expect(values).toEqual([...count(FILES - 1, () => 1), 2, 3]);
  expect(await service().ok("GET", path)).toMatchObject({ lagEntries: 0 });
}, 120_000);

describe("over 1,100 tree devices in three regions", () => {
  const DEVICES = 1100;
  const tablet = (at, columns = [{ name: "v", type: "INT32", values: [at] }]) => ({
    model: "tree",
    // The order of their paths is not that of their columns.
    device: `root.many.${at % 4 === 0 ? `s${at % 3}.` : ""}t${at}`,
    timestamps: [at % 5],
    columns,
  });
  const reply = (sql) => service().tree(sql);
  beforeAll(async () => {
    await reply("CREATE DATABASE root.many WITH DATA_REGION_GROUP_NUM=3");
    await service().write(...count(DEVICES / 2, (at) => tablet(2 * at)));
    await reply("FLUSH root.many");
    await service().write(...count(DEVICES / 2, (at) => tablet(2 * at + 1)));
    await service().write(tablet(996, [{ name: "rare", type: "TEXT", values: ["x"] }]));
  });

  test.for([
    ["SELECT * FROM root.many.**", "ALIGN BY DEVICE"],
    ["SELECT v FROM root.many.** WHERE v >= 990", "ALIGN BY DEVICE"],
    ["SELECT count(*) FROM root.many.s2.*, root.many.*", "ALIGN BY DEVICE"],
    ["SELECT v FROM root.many.** ORDER BY DEVICE DESC", "ALIGN BY DEVICE"],
    ["SELECT LAST * FROM root.many.** WHERE time > 3", ""],
    ["SHOW DEVICES root.many.**", ""],
    ["SHOW TIMESERIES root.many.** ORDER BY TIMESERIES DESC", ""],
    ["SHOW LATEST TIMESERIES root.many.**", ""],
  ])("%s gives with a LIMIT a part of what it gives without", async ([head, tail]) => {
    const { columns, rows } = await reply(`${head} ${tail}`);
    expect(await reply(`${head} LIMIT 10 OFFSET 20 ${tail}`)).toEqual({
      columns,
      rows: rows.slice(20, 30),
    });
  });

  test("a conflict of types is found beyond the LIMIT too", async () => {
    await service().write(tablet(992, [{ name: "rare", type: "INT32", values: [1] }]));
    await sqlOn(service()).play([
      "SELECT * FROM root.many.** LIMIT 1 ALIGN BY DEVICE",
      "SQL_SEMANTIC",
    ]);
  });

  test.for(["count(v)", "count(rare), count(v)"])(
    "SLIMIT gives a part of the columns of %s",
    async (items) => {
      const { columns, rows } = await reply(`SELECT ${items} FROM root.many.**`);
      expect(await reply(`SELECT ${items} FROM root.many.** SLIMIT 10 SOFFSET 1`)).toEqual({
        columns: columns.slice(1, 11),
        rows: [rows[0].slice(1, 11)],
      });
    },
  );

  test("an export has every device", async () => {
    const { body } = await service().request("GET", "/v1/export?path=root.many.**.v&layout=device");
    const values = String(body)
      .trim()
      .split("\n")
      .slice(1)
      .map((line) => Number(line.split(",")[2]));
    expect(values.sort((a, b) => a - b)).toEqual(count(DEVICES));
  });

  test("files are listed page after page", async () => {
    const list = (query) => service().ok("GET", `/v1/files?database=root.many${query}`);
    const [{ files }, first] = [await list(""), await list("&limit=2")];
    expect(await list(`&limit=2&after=${first.next}`)).toEqual({
      files: files.slice(2),
      next: null,
    });
    expect([first.files, files.length]).toEqual([files.slice(0, 2), 3]);
  });
});
