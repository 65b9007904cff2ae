/** The outcomes of actions. A success leaves by itself, and anything else waits to be read. */
import type { JSX } from "react";
import { createStore, useStore } from "../store.ts";
import { Icon } from "./icon.tsx";
import { Notice, type Tone } from "./layout.tsx";

const SUCCESS_MS = 6000;
const TOASTS_MAX = 4;

interface Toast {
  readonly id: number;
  readonly tone: Tone;
  readonly lines: readonly string[];
}

const toasts = createStore<readonly Toast[]>([]);
let lastId = 0;

function dismiss(id: number): void {
  toasts.set(toasts.get().filter((toast) => toast.id !== id));
}

export function toast(tone: Tone, ...lines: string[]): void {
  const id = ++lastId;
  // A success says nothing that the screen does not, so the next outcome takes its place.
  const unread = toasts.get().filter((it) => it.tone !== "good");
  toasts.set([...unread, { id, tone, lines }].slice(-TOASTS_MAX));
  if (tone === "good") setTimeout(dismiss, SUCCESS_MS, id);
}

export function Toasts(): JSX.Element {
  return (
    <section className="toasts" aria-label="Outcomes" aria-live="polite">
      {useStore(toasts).map(({ id, tone, lines }) => (
        <Notice
          key={id}
          tone={tone}
          action={
            <button
              type="button"
              className="quiet"
              aria-label="Dismiss"
              onClick={() => dismiss(id)}
            >
              <Icon name="close" />
            </button>
          }
        >
          {[...new Set(lines)].map((line) => (
            <p key={line}>{line}</p>
          ))}
        </Notice>
      ))}
    </section>
  );
}
