import type { ComponentProps, JSX } from "react";
import { type Outcome, useAction } from "./action.ts";
import { Icon, type IconName } from "./icon.tsx";
import { toast } from "./toasts.tsx";

export interface ButtonProps extends ComponentProps<"button"> {
  kind?: "primary" | "danger" | "quiet";
  icon?: IconName;
  /** Unlike a disabled button, a busy one keeps the focus. */
  isBusy?: boolean;
}

export function Button({ kind, icon, isBusy, children, ...rest }: ButtonProps): JSX.Element {
  return (
    <button type="button" className={kind} aria-busy={isBusy} {...rest}>
      {icon && <Icon name={icon} />}
      {children}
    </button>
  );
}

/** One click is one action, and its outcome is told. */
export function ActionButton({
  action,
  ...rest
}: ButtonProps & { action: () => Promise<Outcome> }): JSX.Element {
  const { isBusy, run } = useAction();
  return (
    <Button
      {...rest}
      isBusy={isBusy}
      // By the second half of a double click, a quick Stop may already have turned into Start.
      onClick={({ detail }) => detail <= 1 && run(action)}
    />
  );
}

/** Text to paste elsewhere. */
export function Snippet({ label, text }: { label: string; text: string }): JSX.Element {
  const copy = (): Promise<void> =>
    navigator.clipboard.writeText(text).then(
      () => toast("good", "Copied."),
      () => toast("bad", "The browser refused to copy. Select the text instead."),
    );
  return (
    <div className="snippet">
      <pre>{text}</pre>
      {/* A page over plain HTTP has no clipboard. */}
      {isSecureContext && (
        <Button kind="quiet" icon="copy" aria-label={`Copy ${label}`} onClick={copy} />
      )}
    </div>
  );
}
