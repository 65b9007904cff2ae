import { expect, test } from "vitest";
import { eventually } from "../../support/service.ts";
import { point, service, useService } from "./support.ts";

useService({ vars: { HEADRACE_LOG_HOT_BYTES: "1" } });

test("history sorts with the log that it holds, also when that log is out of reach", async () => {
  await service.tree("CREATE TOPIC early WITH ('mode'='incremental')");
  await service.tree("CREATE TOPIC late");
  await service.ok("PUT", "/v1/groups/g/subscriptions/early", {});
  const next = (topic) =>
    eventually(async () => {
      const path = `/v1/groups/g/subscriptions/${topic}/poll`;
      const { messages } = await service.ok("POST", path, { consumer: "c", maxMessages: 1 });
      expect(messages).toHaveLength(1);
      return messages[0];
    });
  await service.write(point("versions.d", 1));
  const logged = await next("early");
  await service.tree("FLUSH");

  // The reader's files are pinned, and the log moves on to R2 before it can ask for them.
  await service.failRpc({ className: "Region", method: "pin", times: Infinity });
  await service.request("PUT", "/v1/groups/g/subscriptions/late", {});
  const [region] = service.objects("Region");
  await eventually(async () =>
    expect(await service.objectSql(region, "SELECT 1 FROM file_pins")).toHaveLength(1),
  );
  await service.write(point("versions.d", 2));
  await service.tree("FLUSH");
  await eventually(async () =>
    expect(await service.objectSql(region, "SELECT 1 FROM log")).toEqual([]),
  );
  await service.clearFaults();
  await service.failR2({ operation: "get", keyIncludes: "/log/", times: Infinity });
  await service.advanceClock(60_000);
  await service.ok("PUT", "/v1/groups/g/subscriptions/late", {});
  const history = await next("late");
  expect(history.firstIndex).toBeNull();
  expect(history.version.slice(0, logged.version.length)).toBe(logged.version);
});
