import { join } from "node:path";
import { expect, test } from "vitest";
import { Client } from "../../support/client.ts";
import { eventually } from "../../support/eventually.ts";
import { launch, scratch } from "./run.ts";

test("the demo fills the service, outlasts workerd, and runs again on its data", async () => {
  for (const killsWorkerd of [true, false]) {
    const run = launch("", "serve", "--demo", "--port", "0", "--data", join(scratch, "demo"));
    const prints = () =>
      eventually(() => expect(run.stdout, run.stderr).toContain("power_kw="), 45_000);
    await prints();
    const client = new Client(/listening on (\S+)/.exec(run.stdout)[1]);
    const get = (path) => client.ok("GET", `/v1/${path}`);
    expect((await get("tokens")).tokens).toHaveLength(1);
    expect((await get("groups/maintenance/subscriptions/wind_alarms")).parked).toBe(1);
    await eventually(async () => {
      expect((await get("pipes")).pipes.map(({ lastError }) => lastError)).toEqual([null, null]);
      expect((await get("rejections")).rejections).not.toEqual([]);
      const { rows } = await client.table("SELECT count(*) FROM wind_copy.turbines");
      expect(rows[0][0]).toBeGreaterThan(6000);
    }, 30_000);
    if (killsWorkerd) {
      process.kill(Number(/workerd is process (\d+)/.exec(run.stdout)[1]), "SIGKILL");
      await eventually(() => expect(run.stderr).toContain("running again"), 30_000);
      run.stdout = "";
      await prints();
    }
    expect(run.stderr).not.toContain("stopped");
    run.child.kill();
    await run.ended;
  }
}, 120_000);
