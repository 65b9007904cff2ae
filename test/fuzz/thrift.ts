/** Sound calls of a Thrift client, for damage to start from. */
import { gzipSync } from "fflate";
import { ByteWriter } from "../../formats/tsfile/bytes.ts";
import { encodeValues } from "../../formats/tsfile/encodings/values.ts";

export function bytesOf(hex: string): Uint8Array {
  return Buffer.from(hex.replace(/\s/g, ""), "hex");
}

function written(write: (out: ByteWriter) => void): Uint8Array {
  const out = new ByteWriter();
  write(out);
  return out.written();
}

const TEXTS_AND_NULLS = "00000002c3a9 00000000  01 02 00 00";

export const PLAIN_TABLET = {
  sessionId: 1n,
  prefixPath: "root.a.d",
  measurements: ["i", "d", "t"],
  types: [1, 4, 5],
  size: 2,
  timestamps: bytesOf("0000000000000001 0000000000000002"),
  values: bytesOf(`00000007 00000000  3fe0000000000000 c002000000000000  ${TEXTS_AND_NULLS}`),
};

export const ENCODED_TABLET = {
  ...PLAIN_TABLET,
  isCompressed: true,
  encodingTypes: [4, 4, 8, 0],
  compressType: 0,
  timestamps: written((out) => encodeValues(out, "TS_2DIFF", BigInt64Array.of(1n, 2n))),
  values: written((out) => {
    encodeValues(out, "TS_2DIFF", Int32Array.of(7, 0));
    encodeValues(out, "GORILLA", Float64Array.of(0.5, -2.25));
    out.bytes(bytesOf(TEXTS_AND_NULLS));
  }),
};

function gzipped(bytes: Uint8Array): Uint8Array {
  return written((out) => {
    out.bytes(gzipSync(bytes, { mtime: 0 }));
    out.i32(bytes.length);
  });
}

export const COMPRESSED_TABLET = {
  ...ENCODED_TABLET,
  compressType: 2,
  timestamps: gzipped(ENCODED_TABLET.timestamps),
  values: gzipped(ENCODED_TABLET.values),
};

export const TYPED_VALUES =
  "01 00000007  fe  05 00000002c3a9  04 3fe0000000000000  0a 00000001ff  09 0134d76d";
export const TEMPLATE = bytesOf("00000001 74 01  00000000 01 00000001 78 03 00 07");
