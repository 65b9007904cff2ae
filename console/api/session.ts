import { type Context, createContext, useContext } from "react";
import type { ClientOptions } from "../../clients/typescript/index.ts";
import type { Precision } from "../../core/time.ts";
import { useStore } from "../store.ts";
import { client, clientWith, get, hasStatus, unreachableSince } from "./client.ts";
import { type Load, queryClient, REFRESH_MS, SESSION_KEY, useLoad } from "./load.ts";

/** So that even a page that never refreshes learns that the service or the session is gone. */
const CHECK_MS = 15_000;

export interface Session {
  readonly user: string;
  readonly system: boolean;
  readonly security: boolean;
  readonly precision: Precision;
  readonly version: string;
}

export const SessionContext: Context<Session> = createContext<Session>(undefined as never);

export function useSession(): Session {
  return useContext(SessionContext);
}

async function readSession(signal?: AbortSignal): Promise<Session | null> {
  const session = await get<Session>("/v1/session", signal).catch((error) => {
    if (hasStatus(error, 401)) return null;
    throw error;
  });
  // What one user has loaded is never shown to the next.
  if (session?.user !== queryClient.getQueryData<Session | null>(SESSION_KEY)?.user)
    queryClient.removeQueries({ predicate: ({ queryKey }) => queryKey[0] !== SESSION_KEY[0] });
  return session;
}

/** Null when nobody is logged in. */
export function useSessionLoad(): Load<Session | null> {
  const isUnreachable = useStore(unreachableSince) !== null;
  return useLoad(SESSION_KEY, readSession, { everyMs: isUnreachable ? REFRESH_MS : CHECK_MS });
}

export async function logIn(
  credentials: Pick<ClientOptions, "user" | "password" | "token">,
): Promise<void> {
  await clientWith(credentials).request("POST", "/v1/session");
  const session = await readSession();
  if (!session) throw new Error("The browser did not keep the login. Allow cookies for this site.");
  queryClient.setQueryData(SESSION_KEY, session);
}

export async function logOut(): Promise<void> {
  await client.request("DELETE", "/v1/session").catch((error) => {
    if (!hasStatus(error, 401)) throw error;
  });
  // A fresh page holds nothing of this user's.
  location.reload();
}
