/** What the builds of the two packages share. */
import { execFileSync } from "node:child_process";
import { isBuiltin } from "node:module";
import { join } from "node:path";
import type { BuildOptions, Plugin } from "esbuild";
import { PROJECT_DIR } from "../cli/serve/config.ts";

const TSC = join(PROJECT_DIR, "node_modules", "typescript", "bin", "tsc");

export const BUNDLING: BuildOptions = {
  absWorkingDir: PROJECT_DIR,
  bundle: true,
  splitting: true,
  format: "esm",
  platform: "neutral",
  target: "es2023",
};

/** Leaves packages to the installation, which has only those under `dependencies`. */
export function dependenciesOnly(manifest: { name: string; dependencies: object }): Plugin {
  return {
    name: "dependencies-only",
    setup(bundler) {
      bundler.onResolve({ filter: /^[^./]/ }, ({ path, kind }) => {
        if (kind === "entry-point") return undefined;
        const name = path.split("/", path.startsWith("@") ? 2 : 1).join("/");
        return isBuiltin(path) || Object.hasOwn(manifest.dependencies, name)
          ? { external: true }
          : { errors: [{ text: `List ${name} under the "dependencies" of ${manifest.name}.` }] };
      });
    },
  };
}

/** `config` is the tsconfig file that names the entry point and where its types go. */
export function emitTypes(config: string): void {
  execFileSync(process.execPath, [TSC, "-p", config], { cwd: PROJECT_DIR, stdio: "inherit" });
}
