import { fail, quoted } from "../core/errors.ts";

/** The Worker's `env`. Plugins reach into it only through `pluginBinding`. */
export type Bindings = object;

export interface BindingsByKind {
  d1: D1Database;
  r2: R2Bucket;
  hyperdrive: Hyperdrive;
  service: Fetcher;
}

const ALLOWED_BY_DEFAULT = ["METADATA", "LAKE"];
const ALLOW_LIST = "HEADRACE_PLUGIN_BINDINGS";
/** The data itself. A plugin that wrote there could damage it, so no setting opens it. */
const OWN_BUCKET = "FILES";

const KIND_NAMES: Record<keyof BindingsByKind, string> = {
  d1: "a D1 database",
  r2: "an R2 bucket",
  hyperdrive: "a Hyperdrive configuration",
  service: "a service binding",
};

function kindOf(binding: unknown): keyof BindingsByKind | null {
  if (typeof binding !== "object" || binding === null) return null;
  const has = (method: string): boolean => typeof Reflect.get(binding, method) === "function";
  // A service binding answers to every method's name, so it has to be told apart first.
  if (has("fetch")) return "service";
  if (has("prepare") && has("batch")) return "d1";
  if (has("createMultipartUpload")) return "r2";
  return typeof Reflect.get(binding, "connectionString") === "string" ? "hyperdrive" : null;
}

/**
 * The binding that the attribute `key` names. Attributes come from users, so only a binding that
 * the operator has opened to plugins will do, and only if it is of the expected kind.
 */
export function pluginBinding<Kind extends keyof BindingsByKind>(
  env: Bindings,
  kind: Kind,
  name: string,
  key: string,
): BindingsByKind[Kind] {
  const refuse = (cause: string): never =>
    fail(
      "INVALID_ATTRIBUTE",
      `The attribute ${quoted(key)} names the binding ${quoted(name)}, ${cause}.`,
      { key },
    );
  const listed = String(Reflect.get(env, ALLOW_LIST) ?? "")
    .split(",")
    .map((item) => item.trim());
  if (name === OWN_BUCKET) refuse("which holds Headrace's own files. Use another");
  if (!ALLOWED_BY_DEFAULT.includes(name) && !listed.includes(name)) {
    refuse(`which is not open to plugins. List it in the variable ${ALLOW_LIST}`);
  }
  const binding: unknown = Reflect.get(env, name);
  if (binding === undefined) refuse("which this Worker does not have. Add it to wrangler.toml");
  if (kindOf(binding) !== kind) refuse(`which is not ${KIND_NAMES[kind]}`);
  return binding as BindingsByKind[Kind];
}
