/** The console's way to the service: the TypeScript client, under the session's cookie. */
import { type ClientOptions, Headrace, HeadraceError } from "../../clients/typescript/index.ts";
import { CONSOLE_HEADER } from "../../core/auth/console.ts";
import type { Model } from "../../core/tablet.ts";
import { createStore, type Store } from "../store.ts";

export const DIALECTS: readonly Model[] = ["tree", "table"];

/** Without these the cookie counts for nothing. */
export const SESSION_HEADERS: Readonly<Record<string, string>> = {
  [CONSOLE_HEADER]: location.origin,
};

/** Since when the service has given no reply. Null while it does. */
export const unreachableSince: Store<number | null> = createStore<number | null>(null);

/** `fetch` for what the client cannot do, such as reading a reply as it arrives. */
export async function send(url: string, init: RequestInit = {}): Promise<Response> {
  const headers = new Headers(init.headers);
  for (const [name, value] of Object.entries(SESSION_HEADERS)) headers.set(name, value);
  try {
    const response = await fetch(url, { ...init, headers, cache: "no-store" });
    unreachableSince.set(null);
    return response;
  } catch (error) {
    if (!init.signal?.aborted) unreachableSince.set(unreachableSince.get() ?? Date.now());
    throw error;
  }
}

/** Pages refresh by themselves, so a failure is shown at once instead of being retried. */
export function clientWith(
  credentials: Pick<ClientOptions, "user" | "password" | "token">,
): Headrace {
  return new Headrace({ url: location.origin, retryMs: 0, fetch: send, ...credentials });
}

export const client: Headrace = clientWith({});

export function hasStatus(error: unknown, status: number): boolean {
  return error instanceof HeadraceError && error.status === status;
}

/** A path whose interpolated names each stay one segment. */
export function path(parts: TemplateStringsArray, ...names: string[]): string {
  const segments = names.map((name) => {
    // A browser resolves these however they are escaped, which would call another route.
    if (/^\.{0,2}$/.test(name)) throw new Error(`"${name}" cannot be used as a name here.`);
    return encodeURIComponent(name);
  });
  return String.raw(parts, ...segments);
}

export function get<Reply>(route: string, signal?: AbortSignal): Promise<Reply> {
  return client.request<Reply>("GET", route, undefined, { signal });
}

/** The first column of a SHOW or LIST statement. */
export async function names(dialect: Model, sql: string, signal?: AbortSignal): Promise<string[]> {
  return (await client.sql(sql, { dialect, signal })).rows.map(([name]) => String(name));
}
