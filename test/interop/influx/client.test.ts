import { InfluxDB, Point } from "@influxdata/influxdb-client";
import { afterAll, beforeAll, expect, test } from "vitest";
import { type Service, startService } from "../../support/service.ts";

let service: Service;
beforeAll(async () => {
  service = await startService();
});
afterAll(() => service.stop());

function writer(token, precision) {
  const options = { gzipThreshold: 0, maxRetries: 0 };
  return new InfluxDB({ url: service.url, token }).getWriteApi("any", "plant", precision, options);
}

test.for(["s", "ms", "us", "ns"])(
  "the official client's points arrive in %s",
  async (precision) => {
    const { token } = await service.ok("POST", "/v1/tokens", {});
    const api = writer(token, precision);
    const time = new Date("2026-01-02T03:04:05Z");
    api.writePoint(
      new Point(`a b,${precision}`)
        .tag("k =,", "v =,é")
        .floatField("f", -1.5e-7)
        .intField("i", -3)
        .uintField("u", 4)
        .booleanField("b", true)
        .stringField("s", 'a "b" \\ \nc')
        .timestamp(time),
    );
    await api.close();
    const sql = `SELECT time, "k =,", f, i, u, b, s FROM "a b,${precision}"`;
    expect((await service.table(sql, "plant")).rows).toEqual([
      [time.getTime(), "v =,é", -1.5e-7, -3, 4, true, 'a "b" \\ \nc'],
    ]);
  },
);

test.for([
  ["root:wrong", "m v=1", 401, "unauthorized", /not valid/],
  ["root:root", "m v=oops", 400, "invalid", /line 1.*oops/],
])(
  "the official client understands a refusal: %s, %s",
  async ([token, line, statusCode, code, message]) => {
    const api = writer(token, "ns");
    api.writeRecord(line);
    await expect(api.close()).rejects.toMatchObject({
      statusCode,
      code,
      message: expect.stringMatching(message),
    });
  },
);
