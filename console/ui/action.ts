import { useRef, useState } from "react";
import { messageOf } from "../../core/errors.ts";
import { checkSession, refresh } from "../api/load.ts";
import { toast } from "./toasts.tsx";

/** What to tell the person of work that succeeded: a sentence, perhaps with warnings, or nothing. */
export type Outcome =
  string | { readonly done: string; readonly warnings?: readonly string[] } | undefined;

export interface Action {
  readonly isBusy: boolean;
  /**
   * Does `work`, renews what is on the screen, and then tells the outcome. It does nothing while
   * earlier work runs. `onDone` comes just before a success is told.
   */
  run(work: () => Promise<Outcome>, onDone?: () => void): Promise<void>;
}

function tell(outcome: Outcome): void {
  if (outcome === undefined) return;
  const { done, warnings = [] } = typeof outcome === "string" ? { done: outcome } : outcome;
  toast(warnings.length > 0 ? "warn" : "good", done, ...warnings);
}

export function useAction(
  onFailure: (message: string) => void = (message) => toast("bad", message),
): Action {
  const [isBusy, setBusy] = useState(false);
  const isRunning = useRef(false);
  const run: Action["run"] = async (work, onDone) => {
    if (isRunning.current) return;
    isRunning.current = true;
    setBusy(true);
    try {
      const outcome = await work();
      await refresh();
      onDone?.();
      tell(outcome);
    } catch (error) {
      checkSession(error);
      onFailure(messageOf(error));
    } finally {
      isRunning.current = false;
      setBusy(false);
    }
  };
  return { isBusy, run };
}
