/** Builds the package into dist/: the Worker, the command and the TsFile library. Then the client. */
import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { build, type Plugin } from "esbuild";
import { bundleForServing } from "../cli/serve/bundle.ts";
import { PROJECT_DIR } from "../cli/serve/config.ts";
import { PREBUILT_WORKER } from "../cli/serve/prebuilt.ts";
import manifest from "../package.json" with { type: "json" };
import { BUNDLING, dependenciesOnly, emitTypes } from "./libraries.ts";

const SERVE_DIR = join(PROJECT_DIR, "cli", "serve");

const prebuiltWorker: Plugin = {
  name: "prebuilt-worker",
  setup(bundler) {
    bundler.onResolve({ filter: /\/bundle\.ts$/ }, ({ path, resolveDir }) =>
      join(resolveDir, path) === join(SERVE_DIR, "bundle.ts")
        ? { path: join(SERVE_DIR, "prebuilt.ts") }
        : undefined,
    );
  },
};

const shared = { ...BUNDLING, plugins: [prebuiltWorker, dependenciesOnly(manifest)] };

rmSync(join(PROJECT_DIR, "dist"), { recursive: true, force: true });
await Promise.all([
  // As deep as cli/serve/, so that PROJECT_DIR is the same directory from either.
  build({ ...shared, entryPoints: ["cli/main.ts"], outdir: "dist/cli" }),
  build({ ...shared, entryPoints: { tsfile: "formats/tsfile/index.ts" }, outdir: "dist" }),
]);
writeFileSync(PREBUILT_WORKER, await bundleForServing());
emitTypes("tsconfig.types.json");
await import("./build-client.ts");
