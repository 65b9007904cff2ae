import fc from "fast-check";
import { expect, test } from "vitest";
import { HeadraceError } from "../../../core/errors.ts";
import { columnOf } from "../../../core/tablet.ts";
import {
  decodeReply,
  encodeCall,
  executeStatement,
  frameLength,
  openSession,
  pipeTransfer,
  requestStatementId,
} from "../../../formats/thrift/calls.ts";
import { serializeTablet } from "../../../formats/thrift/tablet.ts";
import { field, i32, message, resultOf, struct } from "./mock-receiver.ts";

const hex = (bytes) => Buffer.from(bytes).toString("hex");
const packed = (text) => text.replace(/\s/g, "");
const transfer = pipeTransfer({ type: 51, body: Uint8Array.of(0xab) });
const execute = executeStatement({ id: 1n, statementId: 2n }, "SHOW", 1000);

test("a pipe request is the argument -1 of a framed call", () => {
  expect(hex(encodeCall(transfer, 9))).toBe(
    packed(`0000002e 80010001 0000000c ${hex("pipeTransfer")} 00000009
      0cffff 030001 01 060002 0033 0b0003 00000001 ab 00 00`),
  );
});

test("a tablet has a slot for every row, and a real day in that of a null DATE", () => {
  const column = (name, type, category, cells) => columnOf({ name, type, category }, cells);
  const bytes = serializeTablet({
    model: "table",
    database: "d",
    table: "t",
    timestamps: BigInt64Array.of(-1n, 2n ** 53n + 1n),
    columns: [column("k", "STRING", "TAG", ["é", ""]), column("v", "DATE", "FIELD", [null, 1])],
  });
  expect(hex(bytes)).toBe(
    packed(`00000001 74 00000002
      01 00000002 01 000000016b 0b0007 00000000 00 01 0000000176 090007 00000000 01
      01 ffffffffffffffff 0020000000000001
      01 00 01 00000002 00000001 01
      01 01 01 00000002c3a9 01 00000000 01 009896e5 00000001
      01 0000000164`),
  );
});

const ANSWER = {
  code: 302,
  message: "größe",
  parts: [{ code: 507, parts: [{ code: 200 }] }],
  columns: { A: ["x", "风"], B: [""] },
};

test("a reply gives its nested statuses and its columns", () => {
  const frame = message(execute.method, 1, resultOf(execute.method, ANSWER));
  const { status, texts } = decodeReply(execute, 1, frame);
  expect(status).toMatchObject({ code: 302, message: "größe", parts: ANSWER.parts });
  expect(["A", "B", "C"].map(texts)).toEqual([["x", "风"], [""], []]);
});

const parts = (type, count, ...items) =>
  struct(field(15, 3, Buffer.of(type), i32(count), ...items));
const nested = (depth) => (depth === 0 ? struct() : parts(12, 1, nested(depth - 1)));
const withStatus = (status) => reply(struct(field(12, 0, struct(field(12, 1, status)))));
const reply = (result, kind?) => message("pipeTransfer", 1, result, kind);

test.for([
  ["another sequence", message("pipeTransfer", 2, struct()), /another call/],
  ["another method", message("openSession", 1, struct()), /another call/],
  ["no result", reply(struct()), /no result/],
  ["no status", reply(struct(field(12, 0, struct()))), /no status/],
  ["an exception", reply(struct(field(11, 1, i32(2), Buffer.from("no"))), 3), /failed with "no"/],
  ["deep nesting", withStatus(nested(100)), /too deep/],
  ["a list that lies", reply(field(15, 0, Buffer.of(3), i32(2 ** 31 - 1))), /cut short/],
  ["a list of nothings", reply(field(15, 0, Buffer.of(0), i32(2 ** 31 - 1))), /Invalid type/],
  ["a list of another type", withStatus(parts(3, 1, Buffer.of(0))), /wrong type/],
  ["a negative length", reply(field(11, 0, i32(-5))), /Negative/],
  ["a million empty structs", withStatus(parts(12, 1e6, Buffer.alloc(1e6))), /too many/],
])("refuses a reply with %s", ([, frame, cause]) => {
  expect(() => decodeReply(transfer, 1, frame)).toThrow(cause);
});

test.for(["HTTP", "SSH-", "\x15\x03\x03\x00"])("does not wait for a frame after %j", (head) => {
  expect(() => frameLength(Buffer.from(head, "latin1"))).toThrow(/Thrift port/);
});

test("a damaged reply is read or refused as an outage, and nothing else", () => {
  const login = openSession({ user: "u", password: "p" }, "tree");
  const edits = fc.array(fc.tuple(fc.nat(), fc.constantFrom(0, 1, 11, 12, 13, 15, 127, 128, 255)));
  const outcomes = { read: 0, refused: 0 };
  fc.assert(
    fc.property(
      fc.constantFrom(transfer, execute, login, requestStatementId(1n)),
      edits,
      fc.nat(2000),
      (call, changes, length) => {
        const frame = message(call.method, 1, resultOf(call.method, ANSWER));
        for (const [at, byte] of changes.slice(0, 3)) frame[at % frame.length] = byte;
        try {
          decodeReply(call, 1, frame.subarray(0, length)).texts?.("A");
          outcomes.read++;
        } catch (error) {
          expect(error).toBeInstanceOf(HeadraceError);
          expect(error.code).toBe("UNAVAILABLE");
          outcomes.refused++;
        }
      },
    ),
    { seed: 6667, numRuns: 10_000 },
  );
  expect(Math.min(outcomes.read, outcomes.refused)).toBeGreaterThan(500);
});
