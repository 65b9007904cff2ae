/** Our declarations beside the IDL in IoTDB's jars. */
import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { unzipSync } from "fflate";
import { expect, test } from "vitest";
import { METHODS } from "../../../formats/thrift/service.ts";
import { AGGREGATES } from "../../../formats/thrift/statements.ts";
import { javaClients } from "./clients.ts";

const directory = dirname(await javaClients());
const idl = readdirSync(directory)
  .filter((jar) => /^iotdb-thrift-(commons-)?\d/.test(jar))
  .flatMap((jar) =>
    Object.values(
      unzipSync(readFileSync(join(directory, jar)), {
        filter: ({ name }) => name.endsWith(".thrift"),
      }),
    ),
  )
  .map((bytes) =>
    Buffer.from(bytes)
      .toString()
      .replace(/\/\*.*?\*\/|\/\/[^\n]*|common\./gs, ""),
  )
  .join("\n");

const blocks = (word) =>
  new Map(
    Array.from(idl.matchAll(new RegExp(`\\b${word} (\\w+)\\s*{(.*?)}`, "gs")), ([, name, body]) => [
      name,
      body,
    ]),
  );
const [structs, enums] = [blocks("struct"), blocks("enum")];
const methods = new Map(
  Array.from(
    blocks("service")
      .get("IClientRPCService")
      .matchAll(/(\w+)\s+(\w+)\((.*?)\)/gs),
    ([, result, name, args]) => [name, { result, args }],
  ),
);

function fieldsOf(body) {
  const found = body.matchAll(
    /(?:(\d+)\s*:\s*)?(required|optional)?\s*(\w+(?:<.*?>+)?)\s+(\w+)(?:\s*=\s*\S+)?/g,
  );
  return new Map(
    Array.from(found, ([, id = -1, need, type, name]) => [
      name,
      { id: Number(id), need, type: type.replace(/\s/g, "") },
    ]),
  );
}

/** With `isSent`, what the IDL requires must be declared, since Java refuses a message without it. */
function faultsOfFields(path, ours, body, isSent, seen) {
  const theirs = fieldsOf(body);
  const missing = [...theirs].filter(
    ([name, { need }]) => isSent && need === "required" && !(name in ours),
  );
  return [
    ...missing.map(([name]) => `${path}.${name} is missing`),
    ...Object.entries(ours).flatMap(([name, { id, type, isRequired }]) => {
      const field = theirs.get(name);
      if (field?.id !== id) return `${path}.${name} is not the field ${id}`;
      if (field.need && isRequired !== (field.need === "required"))
        return `${path}.${name} is ${field.need}`;
      return faultsOf(`${path}.${name}`, type, field.type, isSent, seen);
    }),
  ];
}

function faultsOf(path, ours, name, isSent, seen = []) {
  const [, container, item] = /^(list|map)<(?:(?<=map<)string,)?(.*)>$/.exec(name) ?? [];
  const kind =
    container ??
    (structs.has(name) ? "struct" : enums.has(name) ? "i32" : name.replace("byte", "i8"));
  if (ours.kind !== kind) return [`${path} is ${name}`];
  if (container) return faultsOf(path, ours.item, item, isSent, seen);
  if (kind !== "struct" || seen.includes(name)) return [];
  return faultsOfFields(path, ours.fields, structs.get(name), isSent, [...seen, name]);
}

const SINK_CALLS = ["openSession", "requestStatementId", "executeStatement", "pipeTransfer"];

function faultsOfMethod(name, { args, result }) {
  const theirs = methods.get(name);
  return [
    ...faultsOfFields(name, args.fields, theirs.args, SINK_CALLS.includes(name), []),
    ...faultsOf(`${name}()`, result, theirs.result, true),
  ];
}

test("every method is declared, but for the sync protocol of IoTDB 1.0", () => {
  expect([...Object.keys(METHODS), "handshake", "sendPipeData", "sendFile"].sort()).toEqual(
    [...methods.keys()].sort(),
  );
});

test("every declared field has the IDL's name, number, type and need", () => {
  expect(Object.entries(METHODS).flatMap(([name, method]) => faultsOfMethod(name, method))).toEqual(
    [],
  );
});

test("the comparison finds a wrong declaration", () => {
  expect(faultsOfMethod("insertTablets", METHODS.insertRecords)).toEqual([
    "insertTablets.req.timestamps is not the field 5",
    "insertTablets.req.isAligned is not the field 6",
  ]);
  expect(faultsOfMethod("insertRecord", METHODS.insertStringRecord)).toEqual([
    "insertRecord.req.values is binary",
  ]);
});

test("aggregations have the IDL's codes", () => {
  const names = enums.get("TAggregationType").toLowerCase().match(/\w+/g);
  expect(AGGREGATES).toEqual(names.slice(0, AGGREGATES.length));
});
