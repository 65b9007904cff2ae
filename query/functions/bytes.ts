import { Buffer } from "node:buffer";
import { createHash } from "node:crypto";
import { crc32 } from "node:zlib";
import { fail, quoted } from "../../core/errors.ts";
import { callOf, checkArguments, eachRow, type ScalarFunction, scalar } from "./call.ts";

type Bytes = string | Uint8Array;

function codec(
  name: "hex" | "base64" | "base64url",
  valid: RegExp,
): Record<string, ScalarFunction> {
  const decode = (value: Bytes): Uint8Array => {
    const text = Buffer.from(value).toString();
    if (!valid.test(text)) fail("SQL_SEMANTIC", `${quoted(text)} is not ${name}.`);
    return new Uint8Array(Buffer.from(text, name));
  };
  return {
    [`to_${name}`]: scalar(["bytes"], "STRING", (value: Bytes) =>
      Buffer.from(value).toString(name),
    ),
    [`from_${name}`]: scalar(["bytes"], "BLOB", decode),
  };
}

function digest(algorithm: string): ScalarFunction {
  return scalar(
    ["bytes"],
    "BLOB",
    (value: Bytes) => new Uint8Array(createHash(algorithm).update(value).digest()),
  );
}

export const BYTE_FUNCTIONS: Readonly<Record<string, ScalarFunction>> = {
  ...codec("hex", /^(?:[\da-f]{2})*$/i),
  ...codec("base64", /^[A-Za-z\d+/]*={0,2}$/),
  ...codec("base64url", /^[\w-]*={0,2}$/),
  md5: digest("md5"),
  sha1: digest("sha1"),
  sha256: digest("sha256"),
  sha512: digest("sha512"),
  crc32: scalar(["bytes"], "INT64", (value: Bytes) => BigInt(crc32(value))),
  reverse(given, call) {
    const args = checkArguments(call, given, ["bytes"]);
    const reverse = (value: Bytes): Bytes =>
      typeof value === "string" ? [...value].reverse().join("") : value.toReversed();
    return callOf("reverse", args[0].type, args, eachRow(args[0].type, reverse));
  },
};
