/** What every subcommand shares: the global options, the client, and the exit codes. */
import { type Command, InvalidArgumentError, Option } from "commander";
import { HeadraceError as ClientError } from "../clients/typescript/errors.ts";
import { type ClientOptions, Headrace } from "../clients/typescript/index.ts";
import { HeadraceError, messageOf } from "../core/errors.ts";
import type { Precision } from "../core/time.ts";
import { printJson, printNote } from "./output.ts";
import { DEFAULT_ROOT_PASSWORD } from "./serve/variables.ts";

export const EXIT = {
  /** The service or the command refused the work. */
  failed: 1,
  usage: 2,
  /** No reply, or one that says to try again. */
  unavailable: 3,
  denied: 4,
  /** The command worked, and what it examined is not in order. */
  unhealthy: 5,
} as const;

const LOCAL_URL = "http://127.0.0.1:8787";
const LOOPBACK_URL = /^https?:\/\/(localhost|127(\.\d+){3}|\[::1\])(:\d+)?(\/|$)/i;
/** Someone at a terminal would rather hear of a wrong address than wait. */
const RETRY_MS = 2000;
const DENIALS = ["CREDENTIALS_MISSING", "CREDENTIALS_WRONG", "PERMISSION_DENIED"];

export function addGlobalOptions(program: Command): void {
  const options = [
    new Option("--url <url>", "where the service is").env("HEADRACE_URL").default(LOCAL_URL),
    new Option("--user <name>", "who logs in").env("HEADRACE_USER").default("root"),
    new Option("--password <text>", "on loopback, that of serve by default").env(
      "HEADRACE_PASSWORD",
    ),
    new Option("--token <text>", "in place of a user and password").env("HEADRACE_TOKEN"),
    new Option("--json", "print JSON, one value a line"),
  ];
  for (const option of options) program.addOption(option);
}

export function clientOptions(command: Command): ClientOptions {
  const { url, user, password, token } = command.optsWithGlobals();
  const isFlag = (name: string): boolean => command.getOptionValueSourceWithGlobals(name) === "cli";
  // A flag outranks the environment, also when the two give different kinds of credentials.
  if (token && (isFlag("token") || !(isFlag("user") || isFlag("password")))) return { url, token };
  if (password !== undefined) return { url, user, password };
  if (!LOOPBACK_URL.test(url)) return { url };
  return { url, user, password: process.env.HEADRACE_ROOT_PASSWORD ?? DEFAULT_ROOT_PASSWORD };
}

export function connect(command: Command, options: Partial<ClientOptions> = {}): Headrace {
  return new Headrace({ retryMs: RETRY_MS, ...clientOptions(command), ...options });
}

export function wantsJson(command: Command): boolean {
  return command.optsWithGlobals().json === true;
}

/** Prints `value` under `--json`, and otherwise lets `forPeople` print. */
export function report(command: Command, value: unknown, forPeople: () => void): void {
  if (wantsJson(command)) printJson(value);
  else forPeople();
}

/** Prints a failure, and gives the exit code for it. */
export function reportFailure(command: Command, error: unknown): number {
  const known = error instanceof ClientError || error instanceof HeadraceError ? error : undefined;
  const message = messageOf(error);
  if (wantsJson(command)) {
    printNote(
      JSON.stringify({ error: { code: known?.code ?? "FAILED", message, ...known?.details } }),
    );
  } else printNote(`error: ${message}`);
  if (known?.retryable) return EXIT.unavailable;
  return known && DENIALS.includes(known.code) ? EXIT.denied : EXIT.failed;
}

/** For `addHelpText("after", ...)`. Each line is what follows `headrace`. */
export function examples(...lines: string[]): string {
  return `\nExamples:\n${lines.map((line) => `  $ headrace ${line}`).join("\n")}`;
}

/** Aborts at the first SIGINT or SIGTERM. A second one ends the process. */
export function interruption(): AbortSignal {
  const controller = new AbortController();
  for (const name of ["SIGINT", "SIGTERM"]) process.once(name, () => controller.abort());
  return controller.signal;
}

export function parseCount(text: string): number {
  if (/^[1-9]\d{0,14}$/.test(text)) return Number(text);
  throw new InvalidArgumentError("Give a whole number, from 1.");
}

/** Gathers a repeated `key=value` option. */
export function parsePair(text: string, pairs: Record<string, string> = {}): typeof pairs {
  const at = text.indexOf("=");
  if (at < 1) throw new InvalidArgumentError("Give it as key=value.");
  return { ...pairs, [text.slice(0, at)]: text.slice(at + 1) };
}

/** A URL resolves `.` and `..` however they are escaped, which would call another route. */
export function parseName(text: string): string {
  if (!/^\.{0,2}$/.test(text)) return text;
  throw new InvalidArgumentError("That is not a name.");
}

/** With its `?`, and without the values that are not given. */
export function queryOf(values: Readonly<Record<string, unknown>>): string {
  const given = Object.entries(values).filter(([, value]) => value !== undefined);
  return `?${new URLSearchParams(given.map(([key, value]): [string, string] => [key, String(value)]))}`;
}

export async function precisionOf(client: Headrace): Promise<Precision> {
  return (await client.request<{ precision: Precision }>("GET", "/v1/session")).precision;
}

const PORT_MAX = 65_535;

export function parsePort(text: string): number {
  if (/^\d+$/.test(text) && Number(text) <= PORT_MAX) return Number(text);
  throw new InvalidArgumentError(`A port is a whole number from 0 to ${PORT_MAX}.`);
}

export function parseText(text: string): string {
  if (text !== "") return text;
  throw new InvalidArgumentError("It cannot be empty.");
}
