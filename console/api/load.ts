/** What the pages know of the service, how old that is, and how an action renews it. */
import { QueryCache, QueryClient, type QueryKey, useQuery } from "@tanstack/react-query";
import { useEffect, useState } from "react";
import { hasStatus } from "./client.ts";

export const REFRESH_MS = 3000;
/** Figures that should have been renewed several times by now no longer pass for current. */
const OVERDUE_REFRESHES = 4;
/** A look that is slow is repeated less often, so that watching a large deployment does not load it. */
const PAUSE_PER_LOOK = 4;
const LOOK_MS_MAX = 7500;
/** An action's outcome waits this long at most for the figures that show it. */
const REFRESH_WAIT_MS = 2000;

export const SESSION_KEY: QueryKey = ["session"];

export const queryClient: QueryClient = new QueryClient({
  queryCache: new QueryCache({ onError: checkSession }),
  // The browser's idea of being offline says nothing about a service on this machine.
  defaultOptions: { queries: { retry: false, networkMode: "always", refetchOnWindowFocus: false } },
});

/** After any failure: if the service no longer knows us, the login page takes over. */
export function checkSession(error: unknown): void {
  if (hasStatus(error, 401)) void queryClient.invalidateQueries({ queryKey: SESSION_KEY });
}

/** Loads again whatever is on the screen. A reply that was already under way is discarded. */
export async function refresh(): Promise<void> {
  const patience = new Promise((resolve) => setTimeout(resolve, REFRESH_WAIT_MS));
  await Promise.race([queryClient.invalidateQueries(), patience]);
}

export interface Load<T> {
  /** The last good answer, which outlasts a later failure. */
  readonly data: T | undefined;
  readonly error: Error | null;
  readonly loadedAt: number;
  /** `data` is there, but its renewal has failed or is overdue. */
  readonly isOutdated: boolean;
  reload(): void;
}

export interface LoadOptions {
  /** Loads again this often while the tab is seen. Each look is billed. */
  readonly everyMs?: number;
  readonly enabled?: boolean;
}

function useIsPast(deadline: number | null): boolean {
  const [passed, setPassed] = useState<number>();
  useEffect(() => {
    if (deadline === null) return;
    const timer = setTimeout(() => setPassed(deadline), deadline - Date.now());
    return () => clearTimeout(timer);
  }, [deadline]);
  return passed === deadline;
}

/** `read` must change nothing, since it runs again after every action. `key` names its inputs. */
export function useLoad<T>(
  key: QueryKey,
  read: (signal: AbortSignal) => Promise<T>,
  { everyMs, enabled }: LoadOptions = {},
): Load<T> {
  const [lookMs, setLookMs] = useState(0);
  const pauseMs = everyMs && Math.max(everyMs, PAUSE_PER_LOOK * lookMs);
  const query = useQuery({
    queryKey: key,
    async queryFn({ signal }) {
      const startedAt = performance.now();
      const answer = await read(signal);
      if (everyMs) setLookMs(Math.min(performance.now() - startedAt, LOOK_MS_MAX));
      return answer;
    },
    enabled,
    ...(everyMs && { refetchInterval: pauseMs, refetchOnWindowFocus: true, gcTime: everyMs }),
  });
  const { data, dataUpdatedAt } = query;
  // The query forgets its error while it tries again, and the page would flicker to "Loading".
  const hasFailed = query.errorUpdatedAt > dataUpdatedAt;
  const [lastError, setLastError] = useState(query.error);
  if (query.error && query.error !== lastError) setLastError(query.error);
  const error = query.error ?? (hasFailed ? lastError : null);
  const isOverdue = useIsPast(
    pauseMs && data !== undefined ? dataUpdatedAt + OVERDUE_REFRESHES * pauseMs : null,
  );
  return {
    data,
    error,
    loadedAt: dataUpdatedAt,
    isOutdated: data !== undefined && (error !== null || isOverdue),
    reload: () => void query.refetch(),
  };
}
