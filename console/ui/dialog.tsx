import { type JSX, type ReactNode, useId, useLayoutEffect, useRef, useState } from "react";
import { createPortal } from "react-dom";
import type { Outcome } from "./action.ts";
import { Button, type ButtonProps } from "./button.tsx";
import { CloseContext, Form } from "./forms.tsx";

interface DialogProps {
  title: string;
  isWide?: boolean;
  children: ReactNode;
}

/** The browser's own modal, open while it is rendered. It holds the focus and closes on Escape. */
export function Dialog(props: DialogProps & { onClose: () => void }): JSX.Element {
  const { title, isWide, onClose, children } = props;
  const dialog = useRef<HTMLDialogElement>(null);
  const titleId = useId();
  useLayoutEffect(() => {
    const opener = document.activeElement as HTMLElement | null;
    dialog.current?.showModal();
    dialog.current?.querySelector<HTMLElement>("input, select, textarea")?.focus();
    // Only once the dialog has left the page can anything else take the focus.
    return () => queueMicrotask(() => opener?.focus());
  }, []);
  return createPortal(
    <dialog
      ref={dialog}
      className={isWide ? "wide" : undefined}
      aria-labelledby={titleId}
      onClose={({ target }) => target === dialog.current && onClose()}
    >
      <div className="dialog-head">
        <h2 id={titleId}>{title}</h2>
        <Button kind="quiet" icon="close" aria-label="Close" onClick={onClose} />
      </div>
      <CloseContext value={onClose}>{children}</CloseContext>
    </dialog>,
    document.body,
  );
}

type Opener = Pick<ButtonProps, "kind" | "icon" | "aria-label"> & { label: string };

/** Its children are rendered only while the dialog is open. */
export function DialogButton(props: Opener & DialogProps): JSX.Element {
  const { label, title, isWide, children, ...button } = props;
  const [isOpen, setOpen] = useState(false);
  return (
    <>
      <Button {...button} aria-haspopup="dialog" onClick={() => setOpen(true)}>
        {label}
      </Button>
      {isOpen && (
        <Dialog title={title} isWide={isWide} onClose={() => setOpen(false)}>
          {children}
        </Dialog>
      )}
    </>
  );
}

/** For what cannot be undone: says what follows, and asks first. */
export function ConfirmButton(
  props: Opener & DialogProps & { onConfirm: () => Promise<Outcome> },
): JSX.Element {
  const { onConfirm, children, ...opener } = props;
  return (
    <DialogButton {...opener}>
      <Form verb={props.label} isDangerous onSubmit={onConfirm}>
        <p>{children}</p>
      </Form>
    </DialogButton>
  );
}
