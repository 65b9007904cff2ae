import type { JSX, ReactNode } from "react";
import { useId, useLayoutEffect, useRef, useState } from "react";
import { useAction } from "../hooks.ts";
import { Alert } from "./layout.tsx";

interface FieldProps {
  label: string;
  /** By which a form's submit handler reads it. */
  name: string;
  type?: "text" | "password" | "datetime-local";
  initial?: string;
  placeholder?: string;
  autocomplete?: string;
  optional?: boolean;
}

export function Field(props: FieldProps): JSX.Element {
  const { label, name, type = "text", initial, placeholder, optional } = props;
  return (
    <label className="field">
      {label}
      <input
        {...{ name, placeholder }}
        type={type as "text"}
        defaultValue={initial}
        required={!optional}
        autoComplete={props.autocomplete ?? (type === "password" ? "new-password" : "off")}
        autoCapitalize="off"
        spellCheck={false}
      />
    </label>
  );
}

export function Select<Value extends string>(props: {
  label: string;
  value: Value;
  options: readonly Value[];
  onChange: (value: Value) => void;
}): JSX.Element {
  const id = useId();
  return (
    <div className="field">
      <label htmlFor={id}>{props.label}</label>
      <select
        id={id}
        value={props.value}
        onChange={(event) => props.onChange(event.currentTarget.value as Value)}
      >
        {props.options.map((option) => (
          <option key={option} value={option}>
            {option}
          </option>
        ))}
      </select>
    </div>
  );
}

export type Submit = (field: (name: string) => string) => Promise<unknown>;

export function Form(props: {
  verb: string;
  isDangerous?: boolean;
  onSubmit: Submit;
  children?: ReactNode;
}): JSX.Element {
  const action = useAction();
  const submit = (event: { preventDefault(): void; currentTarget: unknown }): void => {
    event.preventDefault();
    const data = new FormData(event.currentTarget as HTMLFormElement);
    void action.run(() => props.onSubmit((name) => String(data.get(name) ?? "")));
  };
  return (
    <form method="post" onSubmit={submit}>
      {props.children}
      <Alert error={action.error} />
      <button
        type="submit"
        className={props.isDangerous ? "danger" : "primary"}
        aria-busy={action.isBusy}
      >
        {props.verb}
      </button>
    </form>
  );
}

/** The browser's own modal, which holds the focus, closes on Escape and hands the focus back. */
function Dialog(props: {
  title: string;
  onClosed: () => void;
  children: (close: () => void) => ReactNode;
}): JSX.Element {
  const dialog = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => {
    dialog.current?.showModal();
    dialog.current?.querySelector<HTMLElement>("input, select")?.focus();
  }, []);
  const close = (): void => dialog.current?.close();
  return (
    <dialog ref={dialog} aria-label={props.title} onClose={props.onClosed}>
      <header>
        <h2>{props.title}</h2>
        <button type="button" onClick={close}>
          Close
        </button>
      </header>
      {props.children(close)}
    </dialog>
  );
}

interface Opener {
  label: string;
  title: string;
  isPrimary?: boolean;
  /** After the dialog has closed, for whatever reason. */
  onClosed?: () => void;
}

export function DialogButton(
  props: Opener & { children: (close: () => void) => ReactNode },
): JSX.Element {
  const [isOpen, setOpen] = useState(false);
  const closed = (): void => {
    setOpen(false);
    props.onClosed?.();
  };
  return (
    <>
      <button
        type="button"
        className={props.isPrimary ? "primary" : ""}
        onClick={() => setOpen(true)}
      >
        {props.label}
      </button>
      {isOpen && (
        <Dialog title={props.title} onClosed={closed}>
          {props.children}
        </Dialog>
      )}
    </>
  );
}

/** For what cannot be undone: says what follows, and asks first. */
export function ConfirmButton(
  props: Opener & { onConfirm: () => Promise<unknown>; children: ReactNode },
): JSX.Element {
  return (
    <DialogButton {...props}>
      {(close) => (
        <Form verb={props.label} isDangerous onSubmit={() => props.onConfirm().then(close)}>
          <p>{props.children}</p>
        </Form>
      )}
    </DialogButton>
  );
}
