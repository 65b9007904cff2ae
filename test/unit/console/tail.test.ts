import { expect, test } from "vitest";
import { LINES_KEPT, NO_LINES, withReply } from "../../../console/pages/tail/lines.ts";

const reply = (devices: string[], more = {}) => ({
  messages: devices.map((device) => ({
    id: device,
    tablets: [{ device, timestamps: [1], columns: [{ name: "v", values: [1] }] }],
  })),
  missed: 0,
  skipsAhead: false,
  ...more,
});

test.for([
  {
    name: "the latest is first",
    steps: [
      [reply(["a", "b"]), ""],
      [reply(["c"]), ""],
    ],
    shown: ["c", "b", "a"],
  },
  {
    name: "a skip to the present lies after the rows of a reply that was cut",
    steps: [
      [reply(["a"], { skipsAhead: true }), ""],
      [reply(["z"]), ""],
    ],
    shown: ["z", expect.stringContaining("Skipped ahead"), "a"],
  },
  {
    name: "what the log has lost lies before the rows that it still had",
    steps: [
      [reply(["a"]), ""],
      [reply(["z"], { missed: 1234 }), ""],
    ],
    shown: ["z", expect.stringContaining("1,234 log entries"), "a"],
  },
  {
    name: "a wider filter does not make the earlier lines look complete",
    steps: [
      [reply(["a", "b"]), "a"],
      [reply(["b"]), ""],
    ],
    shown: ["b", expect.stringContaining('matched "a"'), "a"],
  },
  {
    name: "a rare device is not pushed out by the others",
    steps: [[reply(["rare", ...Array(2 * LINES_KEPT).fill("busy")]), "rare"]],
    shown: ["rare"],
  },
] as const)("$name", ({ steps, shown }) => {
  const { lines } = steps.reduce((all, [next, filter]) => withReply(all, next, filter), NO_LINES);
  expect(lines.map((line) => ("gap" in line ? line.gap : line.target))).toEqual(shown);
  expect(new Set(lines.map(({ key }) => key)).size).toBe(lines.length);
});
