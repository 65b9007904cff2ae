/** Builds the TypeScript client into its own dist/. The server's package ships the same files. */
import { copyFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";
import { PROJECT_DIR } from "../cli/serve/config.ts";
import manifest from "../clients/typescript/package.json" with { type: "json" };
import { BUNDLING, dependenciesOnly, emitTypes } from "./libraries.ts";

const CLIENT_DIR = join(PROJECT_DIR, "clients", "typescript");
const outdir = join(CLIENT_DIR, "dist");

rmSync(outdir, { recursive: true, force: true });
await build({
  ...BUNDLING,
  entryPoints: [join(CLIENT_DIR, "index.ts")],
  outdir,
  plugins: [dependenciesOnly(manifest)],
});
emitTypes(join(CLIENT_DIR, "tsconfig.types.json"));
copyFileSync(join(PROJECT_DIR, "LICENSE"), join(outdir, "LICENSE"));
