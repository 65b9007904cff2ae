import { expect, test } from "vitest";
import { formatValue } from "../../../core/convert.ts";
import { MQTT_REFUSALS_MAX } from "../../../core/limits.ts";
import { cellAt } from "../../../core/tablet.ts";
import { readPayload } from "../../../formats/mqtt/payload.ts";
import { tabletsOfReadings } from "../../../formats/readings/reading.ts";

const CLOCK = { precision: "ms", zone: "UTC" } as const;

/** A line for each tablet, and one for each fault. */
function read(payload: string | Uint8Array, topic = "Plant/line1"): string[] {
  const { readings, faults } = readPayload(topic, Buffer.from(payload));
  const tablets = tabletsOfReadings(readings, CLOCK).map((tablet) => {
    const columns = tablet.columns.map((column) => {
      const cells = Array.from(tablet.timestamps, (_, row) => cellAt(column, row));
      const kind = column.category === "FIELD" ? column.type : column.category;
      return `${column.name}:${kind}=${cells.map((it) => (it === null ? "-" : formatValue(column.type, it)))}`;
    });
    const name = tablet.model === "tree" ? tablet.device : `${tablet.database}.${tablet.table}`;
    return [`${name}@${tablet.timestamps}`, ...columns].join(" ");
  });
  return [...tablets, ...faults.map(({ message }) => message)];
}

const one = (value: string, more = "") =>
  `{"device":"root.a.d","timestamp":1,"measurements":["v"],"values":[${value}]${more}}`;

test.for([
  ["1450", "DOUBLE=1450"],
  ['"1.5"', "DOUBLE=1.5"],
  ["9007199254740993", "INT64=9007199254740993"],
  ["-9223372036854775808", "INT64=-9223372036854775808"],
  ["100000000000000000000", "DOUBLE=100000000000000000000"],
  ["NaN", "DOUBLE=NaN"],
  ["true", "BOOLEAN=true"],
  ["True", "BOOLEAN=true"],
  ['"007"', "TEXT=007"],
  ["\"X'CAFE'\"", "BLOB=0xcafe"],
  ["\"'on'\"", "TEXT=on"],
  ["'it\\'s \"so\"'", 'TEXT=it\'s "so"'],
  ['"two\nlines"', "TEXT=two\nlines"],
  ['""', "TEXT="],
])("%s makes a new series %s", ([value, column]) => {
  expect(read(one(value))).toEqual([`root.a.d@1 v:${column}`]);
});

const PLAIN = one("5");
test.for([
  ["a byte order mark", `\ufeff${PLAIN}`],
  ["UTF-16", Buffer.from(`\ufeff${PLAIN}`, "utf16le")],
  ["a final NUL", `${PLAIN}\0`],
  ["line ends", `\r\n${PLAIN.replaceAll(",", ",\r\n\t")}\r\n`],
  ["single quotes", PLAIN.replaceAll('"', "'")],
  ["bare words", PLAIN.replaceAll('"', "")],
  ["a time in quotes", PLAIN.replace(":1,", ':"1",')],
  ["keys of its own", one("5", ',"firmware":{"a":[[[1]]]}')],
])("JSON with %s is read", ([, payload]) => {
  expect(read(payload)).toEqual(["root.a.d@1 v:DOUBLE=5"]);
});

test("rows, declared types and nulls", () => {
  const rows =
    '"timestamps":[1,2],"measurements":["a","b","c"],"values":[[1,"null",1],[2,null,"x"]]';
  expect(read(`[{"device":"root.a.d",${rows}},${one("7", ',"datatypes":["INT32"]')}]`)).toEqual([
    "root.a.d@1,2 a:DOUBLE=1,2 c:TEXT=1,x",
    "root.a.d@1 v:INT32=7",
  ]);
});

test.for([
  ["", "holds no reading"],
  ["[]", "holds no reading"],
  [PLAIN.slice(0, -2), "the text ends"],
  [`${PLAIN}\n${PLAIN}`, "line 2, column 1"],
  [one("1,5"), "1 measurements and 2 values"],
  [one("{}"), 'value of "v" must be a number'],
  [one("1", ',"values":[2]'), "given twice"],
  [one("1", ',"datatypes":["REAL"]'), '"REAL" is not a data type'],
  [PLAIN.replace('"timestamp":1,', ""), '"timestamp" is missing'],
  [PLAIN.replace(":1,", ":1.5,"), '"1.5" is not'],
  [PLAIN.replace("root.a.d", "a.d"), 'must start with "root."'],
  [Buffer.from(one('"é"'), "latin1"), "not UTF-8"],
  ["21.5", "is not of the form"],
  ["t,id=a v=1", "is not of the form"],
  ["t,id=a v=on 1", "Put text in double quotes"],
  ["t,id=a v=1,5 1", '"5" is not of the form name=value'],
  ["t,id=a v=null 1", "no field that is not null"],
])("%s is refused: %s", ([payload, cause]) => {
  expect(read(payload)).toEqual([expect.stringContaining(cause as string)]);
});

test("a line has tags, attributes and typed fields", () => {
  const fields = 'a=1,b=1.5f,c=9007199254740993i,d=2u,e=3i32,f="x, y=z",g=T,h=false,i=null';
  expect(read(`Pumps,id=p1 model=m2 ${fields} 1000`)).toEqual([
    "plant.pumps@1000 id:TAG=p1 model:ATTRIBUTE=m2 a:DOUBLE=1 b:FLOAT=1.5 c:INT64=9007199254740993 " +
      "d:INT64=2 e:INT32=3 f:TEXT=x, y=z g:BOOLEAN=true h:BOOLEAN=false",
  ]);
});

test("lines of one shape share a tablet, keep their order, and are not spoilt by a bad one", () => {
  const lines = [
    "# c",
    "t,id=a v=1 1",
    "u v=9 1",
    "bad",
    "t,id=b v=2 2",
    "t,id=a v=3,w=3 1",
    "t,id=a v=4 1",
  ];
  expect(read(lines.join("\r\n"))).toEqual([
    "plant.t@1,2 id:TAG=a,b v:DOUBLE=1,2",
    "plant.u@1 v:DOUBLE=9",
    "plant.t@1 id:TAG=a v:DOUBLE=3 w:DOUBLE=3",
    "plant.t@1 id:TAG=a v:DOUBLE=4",
    expect.stringContaining('"bad" is not of the form'),
  ]);
});

test("the faults of a payload are bounded, and its good lines are still read", () => {
  expect(read(`${"bad\n".repeat(5000)}t v=1 1`)).toHaveLength(1 + MQTT_REFUSALS_MAX);
});

test("a topic that names no database is refused", () => {
  expect(read("t v=1 1", "/plant")).toEqual([expect.stringContaining("database name")]);
});
