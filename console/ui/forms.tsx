import {
  type ComponentProps,
  type Context,
  createContext,
  type JSX,
  type ReactNode,
  useContext,
  useEffect,
  useId,
  useRef,
  useState,
} from "react";
import { type Outcome, useAction } from "./action.ts";
import { Button } from "./button.tsx";
import { Icon } from "./icon.tsx";
import { Notice } from "./layout.tsx";

/** Closes the dialog around a form. Null outside one. */
export const CloseContext: Context<(() => void) | null> = createContext<(() => void) | null>(null);

interface FieldProps extends ComponentProps<"input"> {
  label: string;
  hint?: ReactNode;
}

/** Required unless it says otherwise. A form reads it by its `name`. */
export function Field({ label, hint, ...input }: FieldProps): JSX.Element {
  const id = useId();
  return (
    <div className="field">
      <label htmlFor={id}>{label}</label>
      <input
        id={id}
        required
        autoComplete={input.type === "password" ? "new-password" : "off"}
        autoCapitalize="off"
        spellCheck={false}
        aria-describedby={hint ? `${id}-hint` : undefined}
        {...input}
      />
      {hint && <small id={`${id}-hint`}>{hint}</small>}
    </div>
  );
}

export type Option<Value> = Value | { readonly value: Value; readonly title: string };

export function Select<Value extends string>(props: {
  label: string;
  value: Value;
  options: readonly Option<Value>[];
  onChange: (value: Value) => void;
  /** The label stands beside it, as in a toolbar. */
  isInline?: boolean;
}): JSX.Element {
  const id = useId();
  const options = props.options.map((it) =>
    typeof it === "string" ? { value: it, title: it } : it,
  );
  return (
    <div className={props.isInline ? "field inline" : "field"}>
      <label htmlFor={id}>{props.label}</label>
      <select
        id={id}
        value={props.value}
        onChange={(event) => props.onChange(event.currentTarget.value as Value)}
      >
        {options.map(({ value, title }) => (
          <option key={value} value={value}>
            {title}
          </option>
        ))}
      </select>
    </div>
  );
}

export function Search(props: {
  label: string;
  value: string;
  onChange: (value: string) => void;
}): JSX.Element {
  return (
    <div className="search">
      <Icon name="search" />
      <input
        type="search"
        aria-label={props.label}
        placeholder={props.label}
        autoCapitalize="off"
        spellCheck={false}
        value={props.value}
        onChange={(event) => props.onChange(event.currentTarget.value)}
        // Enter would submit a form around it.
        onKeyDown={(event) => event.key === "Enter" && event.preventDefault()}
      />
    </div>
  );
}

export type Submit = (field: (name: string) => string) => Promise<Outcome>;

/** Submits once at a time and shows a refusal in place. In a dialog, a success closes that. */
export function Form(props: {
  verb: string;
  isDangerous?: boolean;
  staysOpen?: boolean;
  onSubmit: Submit;
  children?: ReactNode;
}): JSX.Element {
  const closeDialog = useContext(CloseContext);
  const close = props.staysOpen ? null : closeDialog;
  const [failure, setFailure] = useState<string | null>(null);
  const { isBusy, run } = useAction(setFailure);
  const footer = useRef<HTMLElement>(null);
  useEffect(() => {
    // Enter may have been pressed at the top of a long form.
    if (failure) footer.current?.scrollIntoView({ block: "nearest" });
  }, [failure]);
  const submit: ComponentProps<"form">["onSubmit"] = (event) => {
    event.preventDefault();
    // React would pass it on to a form around this one's dialog.
    event.stopPropagation();
    const data = new FormData(event.currentTarget);
    setFailure(null);
    void run(() => props.onSubmit((name) => String(data.get(name) ?? "")), close ?? undefined);
  };
  return (
    <form method="post" onSubmit={submit}>
      {props.children}
      {failure && <Notice tone="bad">{failure}</Notice>}
      <footer className="actions" ref={footer}>
        <Button type="submit" kind={props.isDangerous ? "danger" : "primary"} isBusy={isBusy}>
          {props.verb}
        </Button>
        {close && <Button onClick={close}>Cancel</Button>}
      </footer>
    </form>
  );
}
