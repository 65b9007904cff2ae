import { expect, test } from "vitest";
import { plain, refusal } from "../formats/support.ts";
import { open, setUp, tableTablet } from "./support.ts";

const TUMBLING = { processor: "tumbling-time-sampling-processor" };
const SDT = { processor: "SDT-Sampling-Processor" };
const AGGREGATE = { processor: "aggregate-processor", operators: "avg,max" };
const RENAME = { processor: "rename-database-processor" };

test.for([
  [TUMBLING, "tumbling-time.interval-seconds", "0", "at least 1"],
  [TUMBLING, "processor.tumbling-time.interval-seconds", "1.5", "whole number"],
  [TUMBLING, "down-sampling.memory-limit-in-bytes", "0", "at least 1"],
  [TUMBLING, "down-sampling.split-file", "yes", "true, false"],
  [SDT, "sdt.compression-deviation", "-1", "at least 0"],
  [SDT, "sdt.compression-deviation", "NaN", "a number"],
  [SDT, "sdt.min-time-interval", "-1", "timestamp units"],
  [SDT, "sdt.max-time-interval", "9223372036854775808", "timestamp units"],
  [{ ...SDT, "sdt.max-time-interval": "4" }, "sdt.min-time-interval", "5", "may not be above"],
  [AGGREGATE, "operators", " , ", "must list some of avg"],
  [AGGREGATE, "operators", "avg,constructor", '"constructor", which is none of'],
  [AGGREGATE, "operators", "avg,avg", 'two outputs the name "avg"'],
  [AGGREGATE, "output.measurements", "max", 'two outputs the name "max"'],
  [AGGREGATE, "output.measurements", "a.b", "backticks"],
  [AGGREGATE, "output.database", "stats", 'start with "root."'],
  [AGGREGATE, "output.database", "root", "below root"],
  [AGGREGATE, "output.max-delay-seconds", "1e12", "at most"],
  [AGGREGATE, "sliding.seconds", "0", "at least 1"],
  [AGGREGATE, "sliding.boundary-time", "noon", "ISO date"],
  [AGGREGATE, "windowing-strategy", "sliding", "tumbling"],
  [RENAME, "new-db-name", "a.b", "only letters"],
  [RENAME, "new-db-name", "", "1 to 64"],
])("case %#: a bad value is refused by its key", ([base, key, value, cause]) => {
  expect(refusal(() => setUp({ ...base, [key]: value }))).toEqual({
    code: "INVALID_ATTRIBUTE",
    message: expect.stringContaining(cause),
    details: { key },
  });
});

test.for([
  [{ processor: "aggregate-processor" }, "tree", '"operators" must list'],
  [AGGREGATE, "table", "of the tree dialect"],
  [RENAME, "table", '"new-db-name" is required'],
])("case %#: what cannot work is refused", ([attributes, dialect, cause]) => {
  expect(refusal(() => setUp(attributes, dialect)).message).toContain(cause);
});

test.for([
  [{ ...SDT, "sdt.compression-deviaton": "1" }, "Did you mean"],
  [{ ...SDT, "down-sampling.split-file": "false" }, "History is always sampled"],
  [{ ...SDT, "down-sampling.memory-limit-in-bytes": "1073741824" }, "at most 33554432"],
  [{ ...AGGREGATE, "output.measurements": "a,b,c" }, "more names"],
  [{ ...RENAME, "new-db-name": "north" }, "tree model as it is"],
])("case %#: what has no effect is pointed out", ([attributes, warning]) => {
  expect(setUp(attributes).warnings).toEqual([expect.stringContaining(warning)]);
});

test("renaming changes the database, in lower case, and nothing else", () => {
  const tablet = tableTablet([1], { v: ["INT32", [5]] });
  const output = open({ ...RENAME, "new-db-name": "North" }, "table").process([tablet], "farm", 0);
  expect(output.map(plain)).toEqual([{ ...plain(tablet), database: "north" }]);
});
