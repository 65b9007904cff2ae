/** Bundles a Worker into one module, with wrangler's resolution rules and none of its start-up. */
import { isBuiltin } from "node:module";
import { extname, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { type BuildOptions, build, type Plugin } from "esbuild";
import { type Built, cachedBuild } from "./build-cache.ts";
import { PROJECT_DIR, readWorkerConfig } from "./config.ts";
import { CONSOLE_NAMESPACE, embedConsole } from "./console.ts";

/** Files that shape a bundle without being imported into it. */
const IMPLICIT_INPUTS = ["package.json", "wrangler.toml", fileURLToPath(import.meta.url)];
const BUILTIN_NAMESPACE = "node-builtin";
const LINE_CHARACTERS = 160;
const ENTRY_NAME = "<entry>";

/** The module that `serve` runs: the Worker at `main` behind the front. */
export function bundleForServing(main: string = readWorkerConfig().main): Promise<string> {
  const specifier = JSON.stringify(resolve(PROJECT_DIR, main));
  return bundle(`
    import { drainable } from "./cli/serve/drain.worker.ts";
    import { front } from "./cli/serve/front.worker.ts";
    import handler from ${specifier};
    export * from ${specifier};
    export default front(drainable(handler));`);
}

/** Bundles a module given as text, whose relative imports start at the project's root. */
export async function bundle(entry: string): Promise<string> {
  return (await cachedBuild(entry, () => buildWorker(entry))).output;
}

async function buildWorker(entry: string): Promise<Built<string>> {
  const consoleInputs: string[] = [];
  const { metafile, outputFiles } = await build({
    ...buildOptions(),
    plugins: [nodeBuiltins, embedConsole(consoleInputs)],
    stdin: { contents: entry, resolveDir: PROJECT_DIR, sourcefile: ENTRY_NAME },
    metafile: true,
    write: false,
  });
  const files = Object.keys(metafile.inputs).filter(isFileInput);
  return { output: outputFiles[0].text, inputs: [...IMPLICIT_INPUTS, ...files, ...consoleInputs] };
}

function buildOptions(): BuildOptions {
  const config = readWorkerConfig();
  const textGlobs = config.rules.flatMap((rule) => (rule.type === "Text" ? rule.globs : []));
  return {
    absWorkingDir: PROJECT_DIR,
    bundle: true,
    format: "esm",
    target: "es2024",
    conditions: ["workerd", "worker", "browser"],
    external: ["cloudflare:*"],
    define: { "process.env.NODE_ENV": '"production"', global: "globalThis" },
    // Names stay, since nothing maps a local stack trace back to the source.
    minifyWhitespace: config.minify,
    minifySyntax: config.minify,
    lineLimit: LINE_CHARACTERS,
    keepNames: config.keep_names,
    loader: Object.fromEntries(textGlobs.map((glob) => [extname(glob), "text"])),
    logLevel: "silent",
  };
}

/** workerd offers Node's modules to `import` only, and the database drivers `require` them. */
const nodeBuiltins: Plugin = {
  name: BUILTIN_NAMESPACE,
  setup(bundler) {
    bundler.onResolve({ filter: /^(node:)?[a-z_0-9]+(\/[a-z]+)?$/ }, ({ path, kind }) => {
      if (!isBuiltin(path)) return undefined;
      const name = path.startsWith("node:") ? path : `node:${path}`;
      return kind === "require-call"
        ? { path: name, namespace: BUILTIN_NAMESPACE }
        : { path: name, external: true };
    });
    bundler.onLoad({ filter: /^/, namespace: BUILTIN_NAMESPACE }, ({ path }) => ({
      contents: `import builtin from "${path}"; module.exports = builtin;`,
    }));
  },
};

function isFileInput(input: string): boolean {
  const made = [ENTRY_NAME, `${BUILTIN_NAMESPACE}:`, `${CONSOLE_NAMESPACE}:`, "(disabled):"];
  return !made.some((prefix) => input.startsWith(prefix));
}
