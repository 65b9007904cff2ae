import { expect, onTestFinished, test } from "vitest";
import { QUERY_MS_MAX } from "../../../core/limits.ts";
import { authorization } from "../../support/client.ts";
import { eventually, startService } from "../../support/service.ts";
import { grow } from "./support.ts";

test("an export that outlasts the old region's memory of moved devices fails, and skips none", async () => {
  const tuning = JSON.stringify({ pageDevices: 100 });
  const service = await startService({
    vars: { HEADRACE_LOG_REPLAY_MS: "0", HEADRACE_TUNING: tuning },
  });
  onTestFinished(() => service.stop());
  // Too many devices to be listed at once, and more text than a connection buffers.
  const parent = `root.slow${`.${"n".repeat(250)}`.repeat(4)}`;
  const timestamps = Array.from({ length: 30 }, (_, at) => at + 1);
  const columns = [{ name: "v", type: "INT32", values: timestamps }];
  await service.write(
    ...Array.from({ length: 1100 }, (_, at) => ({
      model: "tree",
      device: `${parent}.d${at}`,
      timestamps,
      columns,
    })),
  );
  const reply = await fetch(`${service.url}/v1/export?database=root.slow&layout=device`, {
    headers: {
      Authorization: authorization({ user: "root", password: "root" }),
      "Accept-Encoding": "identity",
    },
  });

  const [old] = service.objects("Region");
  await grow(service, "root.slow", 2);
  await service.tree("FLUSH root.slow");
  await eventually(async () => {
    await service.advanceClock(QUERY_MS_MAX);
    expect((await service.objectSql(old, "SELECT 1 FROM devices")).length).toBeLessThan(700);
  });
  const lines = (await reply.text()).trim().split("\n");
  expect(lines.at(-1).slice(0, 400), `after ${lines.length} lines`).toMatch(
    /The export failed here/,
  );
});
