import fc from "fast-check";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { Headrace, WriterError } from "../../../clients/typescript/index.ts";
import { plainTablet } from "../../../clients/typescript/tablets.ts";
import { checkFrame, readFrames } from "../../../formats/tablet/binary.ts";

beforeEach(() => void vi.useFakeTimers());
afterEach(() => {
  vi.useRealTimers();
  vi.restoreAllMocks();
});

const BAD = -1;
const row = (timestamp, v = timestamp, device = "root.a.d") => ({
  device,
  timestamp,
  values: { v },
});
const refusal = (status, code) => Response.json({ error: { code, message: "why" } }, { status });

/** A service that takes 10 ms, and refuses a write with the value BAD. */
function stage(options = {}) {
  const service = { requests: [], stored: [], answer: null };
  const fetch = async (_, { body, headers }) => {
    const tablets = readFrames(body).map(checkFrame).map(plainTablet);
    service.requests.push({ tablets, sequence: headers.get("producer-sequence") });
    await new Promise((resolve) => setTimeout(resolve, 10));
    if (service.answer) return service.answer();
    const cells = tablets.flatMap(({ device, timestamps, columns }) =>
      timestamps.map((time, at) => [device, Number(time), Number(columns.at(-1).values[at])]),
    );
    if (cells.some(([, , value]) => value === BAD)) return refusal(400, "TYPE_MISMATCH");
    service.stored.push(...cells);
    return Response.json({ points: cells.length, receipt: "r" });
  };
  const client = new Headrace({ url: "http://127.0.0.1", fetch, retryMs: 1000 });
  return { service, writer: client.writer(options) };
}

async function outcome(promise) {
  const settled = promise.catch((error) => error);
  await vi.runAllTimersAsync();
  return settled;
}

test("rows linger, share a tablet, and are copied when they are added", async () => {
  const { service, writer } = stage();
  const values = {
    n: 1.5,
    big: 2n ** 62n,
    ok: true,
    s: "x",
    raw: Uint8Array.of(1),
    i: 7,
    none: null,
  };
  for (const id of ["a", "b"]) {
    await writer.add({
      database: "d",
      table: "t",
      timestamp: 1,
      tags: { id },
      values,
      types: { i: "INT32" },
    });
    values.raw[0]++;
  }
  await vi.advanceTimersByTimeAsync(999);
  expect(service.requests).toEqual([]);
  await vi.advanceTimersByTimeAsync(20);
  const [{ columns }, ...others] = service.requests.flatMap(({ tablets }) => tablets);
  expect(columns.map(({ type }) => type).join()).toBe(
    "STRING,DOUBLE,INT64,BOOLEAN,STRING,BLOB,INT32",
  );
  expect(columns[0]).toMatchObject({ category: "TAG", values: ["a", "b"] });
  expect(columns[5].values.map(([byte]) => byte)).toEqual([1, 2]);
  expect([others, vi.getTimerCount()]).toEqual([[], 0]);
});

test("whatever is added, each device's values are stored in order, and only the bad ones fail", async () => {
  const write = fc.record({
    device: fc.constantFrom("root.a.d", "root.a.`d`", "root.a.e"),
    form: fc.constantFrom("number", "bigint", "tablet"),
    isBad: fc.nat(9).map((it) => it === 0),
  });
  const property = fc.asyncProperty(
    fc.array(write, { maxLength: 60, size: "max" }),
    fc.nat(3000),
    async (writes, batchBytes) => {
      const failed = [];
      const { service, writer } = stage({ batchBytes, onError: ({ write }) => failed.push(write) });
      const given = writes.map(({ device, form, isBad }, at) => {
        const value = isBad ? BAD : at;
        if (form !== "tablet") return row(1, form === "bigint" ? BigInt(value) : value, device);
        return {
          model: "tree",
          device,
          timestamps: [1],
          columns: [{ name: "v", type: "DOUBLE", values: [value] }],
        };
      });
      for (const it of given) await writer.add(it);
      expect(await outcome(writer.close())).toMatchObject({ points: service.stored.length });
      expect(failed).toEqual(given.filter((_, at) => writes[at].isBad));
      for (const name of ["root.a.d", "root.a.e"]) {
        expect(
          service.stored.flatMap(([device, , value]) => (device === name ? value : [])),
        ).toEqual(
          writes.flatMap(({ device, isBad }, at) =>
            !isBad && device.replaceAll("`", "") === name ? at : [],
          ),
        );
      }
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 40 });
});

test("add waits while the buffer is full, and a write that is tried again keeps its sequence", async () => {
  const { service, writer } = stage({ bufferBytes: 1000 });
  service.answer = () => refusal(503, "UNAVAILABLE");
  let added = 0;
  const adding = (async () => {
    for (; added < 100; added++) await writer.add(row(added));
    return writer.close();
  })();
  await vi.advanceTimersByTimeAsync(300);
  expect(added).toBeLessThan(15);
  expect(service.requests.map(({ sequence }) => sequence).join()).toMatch(/^1(,1)+$/);
  service.answer = null;
  expect(await outcome(adding)).toEqual({ points: 100, expiredRows: 0 });
});

test.for([
  [401, "CREDENTIALS_WRONG"],
  [503, "UNAVAILABLE"],
])("%i fails every row of its batch, with no halving", async ([status, code]) => {
  const { service, writer } = stage();
  service.answer = () => refusal(status, code);
  for (const time of [1, 2, 3]) await writer.add(row(time));
  const error = await outcome(writer.flush());
  expect(error).toBeInstanceOf(WriterError);
  expect(error).toMatchObject({ code, failures: [1, 2, 3].map((it) => ({ write: row(it) })) });
  expect(new Set(service.requests.map(({ sequence }) => sequence)).size).toBe(1);
});

test.for([{}, { onError: () => Promise.reject(new Error("a fault of the handler")) }])(
  "a failure that nobody has handled is thrown by the next call, which still takes its row",
  async (options) => {
    const printed = vi.spyOn(console, "error").mockReturnValue();
    const { service, writer } = stage(options);
    await writer.add(row(1, BAD));
    await vi.runAllTimersAsync();
    expect(printed).toHaveBeenCalledOnce();
    await expect(writer.add(row(2))).rejects.toMatchObject({ failures: [{ write: row(1, BAD) }] });
    await outcome(writer.close());
    expect(service.stored).toEqual([["root.a.d", 2, 2]]);
  },
);

test("what can never be written is refused at once", async () => {
  const { writer } = stage();
  await expect(writer.add(row(1.5))).rejects.toMatchObject({ code: "INVALID_VALUE" });
  await expect(writer.add(row(1, {}))).rejects.toMatchObject({ code: "INVALID_VALUE" });
  await expect(writer.add(row(1, 1, "farm"))).rejects.toMatchObject({ code: "INVALID_PATH" });
  await expect(writer.add({ ...row(1), values: [1] })).rejects.toThrow("a row such as");
  await writer.close();
  await expect(writer.add(row(1))).rejects.toThrow("closed");
  expect(() => stage({ lingerMs: Number.NaN })).toThrow("lingerMs must be");
});
