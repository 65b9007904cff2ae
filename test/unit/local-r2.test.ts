import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { withLargeUploadPieces } from "../../cli/serve/local-r2.ts";

test("the pinned miniflare's uploads, whole and in parts, are taken in large pieces", () => {
  const script = readFileSync(
    "node_modules/miniflare/dist/src/workers/r2/bucket.worker.js",
    "utf8",
  );
  expect(withLargeUploadPieces(script).match(/blob\.put\(inLargePieces\(value\)/g)).toHaveLength(2);
});

test("a script that it does not know is left as it is", () => {
  expect(withLargeUploadPieces("export default {};")).toBe("export default {};");
});
