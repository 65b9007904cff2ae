// biome-ignore-all lint/correctness/useExhaustiveDependencies: these effects run by their key alone.
import { useEffect, useRef, useState } from "react";
import { messageOf } from "../../core/errors.ts";

export const REFRESH_MS = 3000;

export interface Load<T> {
  /** The last good answer, which outlasts a later failure. */
  readonly data?: T;
  readonly error?: string;
  reload(): void;
}

/** Loads when `key` changes, and again every `everyMs` while the tab is seen: each look is billed. */
export function useLoad<T>(load: () => Promise<T>, key = "", everyMs?: number): Load<T> {
  const [state, setState] = useState<{ key: string; data?: T; error?: string }>({ key });
  const [round, setRound] = useState(0);
  useEffect(() => {
    let isCurrent = true;
    let timer: number | undefined;
    const run = async (isFirst: boolean): Promise<void> => {
      if (isFirst || !document.hidden) {
        const result = await load().then(
          (data) => ({ data, error: undefined }),
          (error) => ({ error: messageOf(error) }),
        );
        if (isCurrent) setState((old) => ({ ...(old.key === key && old), key, ...result }));
      }
      if (isCurrent && everyMs) timer = setTimeout(run, everyMs, false);
    };
    void run(true);
    return () => {
      isCurrent = false;
      clearTimeout(timer);
    };
  }, [key, round]);
  return { ...(state.key === key && state), reload: () => setRound((it) => it + 1) };
}

export interface Action {
  readonly isBusy: boolean;
  readonly error?: string;
  /** Does nothing while earlier work runs, so a double click acts once. */
  run(work: () => Promise<unknown>): Promise<void>;
}

export function useAction(): Action {
  const [state, setState] = useState<Omit<Action, "run">>({ isBusy: false });
  const running = useRef(false);
  const run: Action["run"] = async (work) => {
    if (running.current) return;
    running.current = true;
    setState({ isBusy: true });
    try {
      await work();
      setState({ isBusy: false });
    } catch (error) {
      setState({ isBusy: false, error: messageOf(error) });
    } finally {
      running.current = false;
    }
  };
  return { ...state, run };
}

/** A place is `#/page?key=value`, which never reaches the server. */
export function href(page: string, params: Record<string, string> = {}): string {
  return `#/${page}?${new URLSearchParams(params)}`.replace(/\?$/, "");
}

export function usePlace(): { page: string; params: URLSearchParams } {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => {
    const follow = (): void => setHash(location.hash);
    follow();
    addEventListener("hashchange", follow);
    return () => removeEventListener("hashchange", follow);
  }, []);
  const [page, query] = hash.slice(2).split("?");
  return { page, params: new URLSearchParams(query) };
}
