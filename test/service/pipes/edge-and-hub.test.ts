import { afterAll, beforeAll, expect, test } from "vitest";
import { DAY_MS } from "../../../core/time.ts";
import { examplesOf } from "../../support/manual.ts";
import { type Service, startService } from "../../support/service.ts";
import { drained, point, row } from "./support.ts";

let edge: Service;
let hub: Service;
beforeAll(async () => {
  [edge, hub] = await Promise.all([startService(), startService()]);
});
afterAll(() => Promise.all([edge.stop(), hub.stop()]));

test.for([
  {
    dialect: "tree",
    tablet: (time, value) => point("root.plant.site1.d", time, value),
    query: "SELECT s FROM root.plant.site1.d",
    drop: "DROP DATABASE root.plant",
  },
  {
    dialect: "table",
    tablet: (time, value) => row("plant", "t", "d", time, value),
    query: "SELECT time, s FROM plant.t ORDER BY time",
    drop: "DROP DATABASE plant",
  },
])("the manual's edge keeps a day and its hub everything: $dialect", async (recipe) => {
  const { dialect, tablet, query, drop } = recipe;
  const pipe = `to_hub?isTableModel=${dialect === "table"}`;
  const write = async (value) => edge.write(tablet(await edge.now(), value));
  const valuesAt = async (site) => (await site[dialect](query)).rows.map(([, value]) => value);
  await write(1);
  const example = examplesOf("docs/guides/replication.md", "sql", edge.url)[
    dialect === "tree" ? 1 : 2
  ];
  const script = example.replace("https://hub.example.com", hub.url).replace("...", "root");
  for (const sql of script.split(";")) await edge[dialect](sql);
  await drained(edge, pipe);

  // The hub is out of reach while the second value expires at the edge.
  await hub.kill();
  await write(2);
  await edge.advanceClock(2 * DAY_MS);
  await write(3);
  for (const sql of ["FLUSH", "COMPACT"]) await edge[dialect](sql);
  expect(await valuesAt(edge)).toEqual([3]);
  await hub.restart();
  await hub.advanceClock(2 * DAY_MS);
  await edge[dialect]("START PIPE to_hub");
  await edge[dialect](drop);
  await drained(edge, pipe);
  expect(await valuesAt(hub)).toEqual([1, 2, 3]);
});
