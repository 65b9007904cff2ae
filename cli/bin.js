#!/usr/bin/env node
// The `headrace` executable. A clone runs its sources, so that it never runs a stale build.
import { existsSync } from "node:fs";

const source = new URL("main.ts", import.meta.url);
if (existsSync(source)) {
  const { register } = await import("tsx/esm/api");
  register();
  await import(source.href);
} else {
  await import(new URL("../dist/cli/main.js", import.meta.url).href);
}
