/**
 * Miniflare's R2 hashes and stores an upload 4 KiB at a time, on the thread that also runs the
 * Worker. That costs more than all of Headrace's own work on a flush, so here it takes a MiB at a
 * time. Nothing else about it changes, and neither does what it keeps on disk.
 */
import fs from "node:fs";
import { sep } from "node:path";

const SIMULATOR = ["workers", "r2", "bucket.worker.js"].join(sep);
const UPLOAD = "this.blob.put(value.pipeThrough(digesting))";
const IN_LARGE_PIECES = `
function inLargePieces(stream) {
  const reader = stream.getReader({ mode: "byob" });
  return new ReadableStream({
    async pull(controller) {
      const { done, value } = await reader.readAtLeast(1 << 20, new Uint8Array(1 << 20));
      if (value?.length) controller.enqueue(value);
      if (done) controller.close();
    },
    cancel: (reason) => reader.cancel(reason),
  });
}
`;

/** The script of another version of miniflare comes back as it is: slower, and still right. */
export function withLargeUploadPieces(script: string): string {
  if (!script.includes(UPLOAD)) return script;
  return (
    script.replaceAll(UPLOAD, UPLOAD.replace("value", "inLargePieces(value)")) + IN_LARGE_PIECES
  );
}

let starting = 0;
const { readFileSync } = fs;

/** Miniflare has no option for this. It reads the simulator's script once, as it first starts. */
export async function withQuickR2<T>(start: () => Promise<T>): Promise<T> {
  fs.readFileSync = ((...args: Parameters<typeof readFileSync>) => {
    const content = readFileSync(...args);
    const isSimulator = typeof content === "string" && String(args[0]).endsWith(SIMULATOR);
    return isSimulator ? withLargeUploadPieces(content) : content;
  }) as typeof readFileSync;
  starting++;
  try {
    return await start();
  } finally {
    if (--starting === 0) fs.readFileSync = readFileSync;
  }
}
