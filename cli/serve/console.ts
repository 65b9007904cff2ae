/** Builds the console's script and style sheet, which the Worker imports as text. */
import { basename, join } from "node:path";
import { fileURLToPath } from "node:url";
import { build, type Plugin } from "esbuild";
import { type Built, cachedBuild } from "./build-cache.ts";
import { PROJECT_DIR } from "./config.ts";

/** Where the Worker's imports point. Only wrangler needs the files to be there. */
export const CONSOLE_DIR: string = join(PROJECT_DIR, ".cache", "console");

export const CONSOLE_NAMESPACE = "console";

/** The texts by their file name in `CONSOLE_DIR`. */
type ConsoleBuild = Built<Record<string, string>>;

/** Cached by itself, so that a change to the Worker does not build the console again. */
export function buildConsole(): Promise<ConsoleBuild> {
  return cachedBuild(CONSOLE_NAMESPACE, buildAfresh);
}

async function buildAfresh(): Promise<ConsoleBuild> {
  const { outputFiles, metafile } = await build({
    absWorkingDir: PROJECT_DIR,
    entryPoints: ["console/main.tsx", "console/style.css"],
    outdir: CONSOLE_DIR,
    bundle: true,
    minify: true,
    format: "esm",
    target: "es2023",
    tsconfigRaw: { compilerOptions: { jsx: "react-jsx" } },
    metafile: true,
    write: false,
    logLevel: "silent",
  });
  return {
    output: Object.fromEntries(
      outputFiles.map(({ path, text }) => [`${basename(path)}.txt`, text]),
    ),
    inputs: [...Object.keys(metafile.inputs), fileURLToPath(import.meta.url)],
  };
}

/** Gives a bundle the console from memory, and adds its sources to `inputs`. */
export function embedConsole(inputs: string[]): Plugin {
  return {
    name: CONSOLE_NAMESPACE,
    setup(bundler) {
      let building: Promise<ConsoleBuild> | undefined;
      bundler.onResolve({ filter: /\.cache\/console\// }, ({ path }) => ({
        path: basename(path),
        namespace: CONSOLE_NAMESPACE,
      }));
      bundler.onLoad({ filter: /^/, namespace: CONSOLE_NAMESPACE }, async ({ path }) => {
        building ??= buildConsole().then((built) => {
          inputs.push(...built.inputs);
          return built;
        });
        return { contents: (await building).output[path], loader: "text" };
      });
    },
  };
}
