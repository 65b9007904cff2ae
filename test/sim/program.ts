/**
 * Compiles the product so that the simulation can start any number of isolates. Modules that may
 * keep state are evaluated anew for each. Pure code and libraries are loaded once, which is faster.
 */
import { readFile } from "node:fs/promises";
import { createRequire, isBuiltin } from "node:module";
import { join, relative } from "node:path";
import { compileFunction } from "node:vm";
import { type BuildOptions, build, type Plugin } from "esbuild";
import { PROJECT_DIR, readWorkerConfig } from "../../cli/serve/config.ts";
import type { Request, Response } from "./platform/http.ts";

/** Replaces the one place in `file` that reads `from`. */
export interface Edit {
  file: string;
  from: string | RegExp;
  to: string;
}

export type Bindings = Record<string, unknown>;
export type ObjectClass = new (state: unknown, env: Bindings) => Record<string, unknown>;

export interface Isolate {
  default: { fetch(request: Request, env: Bindings, context: unknown): Promise<Response> };
  [className: string]: unknown;
}

export interface Program {
  startIsolate(): Isolate;
}

const PURE = /^(core|formats|schema|node_modules)\//;
const IMPORT = /^import (?:(\w+)|\* as (\w+)|\{([^}]*)\}) from ("[^"]+");$/gm;
const EXPORT = /^export \{([^}]*)\};$/m;

const STAND_INS: Record<string, string> = {
  "cloudflare:workers":
    "export class DurableObject { constructor(ctx, env) { this.ctx = ctx; this.env = env; } }",
  "cloudflare:sockets": "export function connect() { throw new Error('There is no network.'); }",
  // The real one slows every promise, and only labels log lines.
  "node:async_hooks":
    "export class AsyncLocalStorage { run(_, work) { return work(); } getStore() {} }",
};

export async function compile(edits: readonly Edit[]): Promise<Program> {
  const unmade = new Set(edits);
  const pure = new Set<string>();
  const plugins = [standIns, editing(unmade)];
  const stateful = await bundled({
    entryPoints: [readWorkerConfig().main],
    format: "esm",
    plugins: [...plugins, leavingOut(pure)],
  });
  const table = [...pure].map((path) => `"${path}": () => require("${path}")`);
  const shared = await bundled({
    stdin: { contents: `module.exports = {${table.join()}};`, resolveDir: PROJECT_DIR },
    format: "cjs",
    plugins,
  });
  for (const { file } of unmade) throw new Error(`${file} is no part of the Worker.`);

  const module = { exports: {} as Record<string, () => unknown> };
  const require = createRequire(import.meta.url);
  compileFunction(shared, ["module", "require"], { filename: "pure.js" })(module, require);
  const evaluate = compileFunction(asFunctionBody(stateful), ["$load"], { filename: "isolate.js" });
  return { startIsolate: () => evaluate((path: string) => module.exports[path]()) };
}

async function bundled(options: BuildOptions): Promise<string> {
  const { outputFiles } = await build({
    absWorkingDir: PROJECT_DIR,
    bundle: true,
    platform: "node",
    target: "node20",
    conditions: ["workerd", "worker"],
    mainFields: ["module", "main"],
    loader: { ".sql": "text" },
    logLevel: "silent",
    ...options,
    write: false,
  });
  return outputFiles[0].text;
}

function asFunctionBody(module: string): string {
  const body = module
    .replace(IMPORT, (_, main, whole, names, path) => {
      const pattern = whole ?? `{ ${main ? `default: ${main}` : names.replaceAll(" as ", ": ")} }`;
      return `const ${pattern} = $load(${path});`;
    })
    .replace(/\bimport\(("[^"]+")\)/g, "Promise.resolve($$load($1))")
    .replace(EXPORT, (_, names) => `return {${names.replace(/(\w+) as (\w+)/g, "$2: $1")}};`);
  return `"use strict";${body}`;
}

const standIns: Plugin = {
  name: "stand-ins",
  setup(bundler) {
    const filter = /^cloudflare:|^node:async_hooks$|\.cache\/console\//;
    bundler.onResolve({ filter }, ({ path }) => ({ path, namespace: "stand-in" }));
    bundler.onLoad({ filter: /^/, namespace: "stand-in" }, ({ path }) => ({
      contents: STAND_INS[path] ?? "export default '';",
    }));
  },
};

function editing(unmade: Set<Edit>): Plugin {
  return {
    name: "edits",
    setup(bundler) {
      bundler.onLoad({ filter: /\.ts$/ }, async ({ path }) => {
        const edits = [...unmade].filter(({ file }) => join(PROJECT_DIR, file) === path);
        if (edits.length === 0) return undefined;
        let contents = await readFile(path, "utf8");
        for (const edit of edits) {
          const parts = contents.split(edit.from);
          if (parts.length !== 2) throw new Error(`${edit.file} must hold once: ${edit.from}`);
          contents = parts.join(edit.to);
          unmade.delete(edit);
        }
        return { contents, loader: "ts" };
      });
    },
  };
}

/** Notes each pure module that is imported, as a path from the project's root or a package's name. */
function leavingOut(pure: Set<string>): Plugin {
  return {
    name: "pure",
    setup(bundler) {
      bundler.onResolve({ filter: /^/ }, ({ path, resolveDir, kind }) => {
        if (kind === "entry-point") return undefined;
        const isPackage = isBuiltin(path) || !path.startsWith(".");
        const local = relative(PROJECT_DIR, join(resolveDir, path));
        if (!isPackage && !PURE.test(local)) return undefined;
        const name = isPackage ? path : `./${local}`;
        pure.add(name);
        return { path: name, external: true, sideEffects: false };
      });
    },
  };
}
