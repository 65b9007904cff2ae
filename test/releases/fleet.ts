/** Small writes that share entries, their producers, databases that grow, and a console's session. */
import { equal, ok } from "node:assert";
import { CONSOLE_HEADER } from "../../core/auth/console.ts";
import { parseReceipt } from "../../core/write/receipt.ts";
import { eventually } from "../support/service.ts";
import { subscribe } from "./readers.ts";
import { answered, asAnswered, type Request, readings, type Scene, sql, write } from "./scene.ts";

const DEVICES = ["a", "b", "c", "d", "e", "f", "g", "h"];
const ROUNDS_MAX = 50;

function produced(producer: string, sequence: number, tablet: unknown): Request {
  const headers = { "Producer-Id": producer, "Producer-Sequence": String(sequence) };
  return { ...write(tablet), options: { headers } };
}

/** Each device writes once a round, until some have shared an entry. Gives the points. */
async function writeInCompany(scene: Scene, database: string): Promise<string[]> {
  const points: string[] = [];
  for (let round = 0; ; round++) {
    ok(round < ROUNDS_MAX, "writes that arrive together share an entry");
    const exchanges = await Promise.all(
      DEVICES.map((id, at) => {
        const time = round * DEVICES.length + at;
        points.push(`v@${time}=${10 * time}`);
        return asAnswered(scene, produced(id, round, readings(`${database}.${id}`, [time])));
      }),
    );
    const entries = exchanges.flatMap(({ reply }) =>
      Array.from(
        parseReceipt((reply.body as { receipt: string }).receipt).values(),
        (it) => it.last,
      ),
    );
    if (new Set(entries).size === entries.length) continue;
    // Were a repeat stored, its group would get it twice.
    scene.notes.steps.push(...exchanges);
    return points;
  }
}

const growing = (database: string): string =>
  `ALTER DATABASE ${database} SET PROPERTIES DATA_REGION_GROUP_NUM=3`;

async function growthOf({ service }: Scene, database: string): Promise<string | null> {
  const { rows } = await service.tree(`SHOW DATABASES DETAILS ${database}`);
  return rows[0].at(-1);
}

/** One database has grown, with a group that has yet to come to the switch. Another has not grown. */
export async function storeFleets(scene: Scene): Promise<void> {
  const { service, notes } = scene;
  for (const name of ["fleet", "grown"]) {
    const database = `root.${name}`;
    await subscribe(scene, name, { path: `${database}.**` }, { ordered: true });
    const owed = await writeInCompany(scene, database);
    if (name === "grown") {
      await service.tree(growing(database));
      await eventually(async () => equal(await growthOf(scene, database), null), 60_000);
    }
    await service.write(...DEVICES.map((id) => readings(`${database}.${id}`, [1000])));
    notes.groups.push({ name, owed: [...owed, ...DEVICES.map(() => "v@1000=10000")] });
    notes.facts.push(
      await asAnswered(scene, sql("tree", `SELECT v FROM ${database}.* ALIGN BY DEVICE`)),
    );
  }
}

/** All is copied, and the catalog has yet to hear of it. */
export async function storeUnfinishedGrowth(scene: Scene): Promise<void> {
  const { service, notes } = scene;
  const database = "root.growing";
  await service.write(...DEVICES.map((id, at) => readings(`${database}.${id}`, [at])));
  await service.tree(`FLUSH ${database}`);
  await service.failRpc({ className: "Catalog", method: "noteCopied", times: Infinity });
  await service.tree(growing(database));
  await eventually(async () => ok((await growthOf(scene, database))?.includes("tried again")));
  const details = sql("tree", `SHOW DATABASES DETAILS ${database}`);
  const { columns, rows } = await service.tree(`SHOW DATABASES DETAILS ${database}`);
  const done: Record<string, unknown> = { DataRegionGroupNum: 3, Growth: null };
  const row = columns.map(({ name }: { name: string }, at: number) =>
    name in done ? done[name] : rows[0][at],
  );
  notes.outcomes.push(
    answered(details, { rows: [row] }),
    await asAnswered(scene, sql("tree", `SELECT v FROM ${database}.* ALIGN BY DEVICE`)),
  );
}

export async function storeSession(scene: Scene): Promise<void> {
  const page = { [CONSOLE_HEADER]: "http://127.0.0.1:8787" };
  const login = await scene.service.request("POST", "/v1/session", undefined, { headers: page });
  const [Cookie] = String(login.headers.get("Set-Cookie")).split(";");
  const options = { auth: null, headers: { ...page, Cookie } };
  scene.notes.steps.push(
    answered({ method: "GET", path: "/v1/session", options }, { user: "root" }),
  );
}
