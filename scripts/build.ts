/** Builds the package into dist/: the Worker, the command, the two libraries and their types. */
import { execFileSync } from "node:child_process";
import { rmSync, writeFileSync } from "node:fs";
import { isBuiltin } from "node:module";
import { join } from "node:path";
import { type BuildOptions, build, type Plugin } from "esbuild";
import { bundleForServing } from "../cli/serve/bundle.ts";
import { PROJECT_DIR } from "../cli/serve/config.ts";
import { PREBUILT_WORKER } from "../cli/serve/prebuilt.ts";
import manifest from "../package.json" with { type: "json" };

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

/** Leaves packages to the installation, which has only those under `dependencies`. */
const dependenciesOnly: Plugin = {
  name: "dependencies-only",
  setup(bundler) {
    bundler.onResolve({ filter: /^[^./]/ }, ({ path, kind }) => {
      if (kind === "entry-point") return undefined;
      const name = path.split("/", path.startsWith("@") ? 2 : 1).join("/");
      return isBuiltin(path) || Object.hasOwn(manifest.dependencies, name)
        ? { external: true }
        : { errors: [{ text: `List ${name} under "dependencies" in package.json.` }] };
    });
  },
};

const shared: BuildOptions = {
  absWorkingDir: PROJECT_DIR,
  bundle: true,
  splitting: true,
  format: "esm",
  platform: "neutral",
  target: "es2023",
  plugins: [prebuiltWorker, dependenciesOnly],
};

rmSync(join(PROJECT_DIR, "dist"), { recursive: true, force: true });
await Promise.all([
  // As deep as cli/serve/, so that PROJECT_DIR is the same directory from either.
  build({ ...shared, entryPoints: ["cli/main.ts"], outdir: "dist/cli" }),
  build({
    ...shared,
    entryPoints: { client: "clients/typescript/index.ts", tsfile: "formats/tsfile/index.ts" },
    outdir: "dist",
  }),
]);
writeFileSync(PREBUILT_WORKER, await bundleForServing());

const tsc = join(PROJECT_DIR, "node_modules", "typescript", "bin", "tsc");
execFileSync(process.execPath, [tsc, "-p", "tsconfig.types.json"], {
  cwd: PROJECT_DIR,
  stdio: "inherit",
});
