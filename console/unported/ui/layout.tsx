import type { JSX, ReactNode } from "react";
import type { Attributes } from "../api.ts";
import { ownEntries } from "../format.ts";
import type { Load } from "../hooks.ts";

export type Tone = "good" | "warn" | "bad" | "idle";

export interface Health {
  readonly tone: Tone;
  readonly label: string;
}

interface Titled {
  title: ReactNode;
  actions?: ReactNode;
  children: ReactNode;
}

export function Page({ title, about, actions, children }: Titled & { about: string }): JSX.Element {
  return (
    <>
      <header className="page-head">
        <div>
          <h1 tabIndex={-1}>{title}</h1>
          <p className="muted">{about}</p>
        </div>
        <div className="actions">{actions}</div>
      </header>
      {children}
    </>
  );
}

export function Card({ title, actions, children }: Titled): JSX.Element {
  return (
    <section className="card">
      <header>
        <h2>{title}</h2>
        <div className="actions">{actions}</div>
      </header>
      {children}
    </section>
  );
}

export function Badge({ tone, label }: Health): JSX.Element {
  return <span className={`badge ${tone}`}>{label}</span>;
}

export function Empty({ children }: { children: ReactNode }): JSX.Element {
  return <p className="empty">{children}</p>;
}

export function Alert({ error }: { error?: string | null }): JSX.Element | null {
  return error ? (
    <p className="alert" role="alert">
      {error}
    </p>
  ) : null;
}

export function Warning({ text }: { text: string | null }): JSX.Element | null {
  return text ? (
    <p className="alert warn" role="status">
      {text}
    </p>
  ) : null;
}

/** The loading and error states of whatever `load` brings. */
export function Loaded<T>(props: { load: Load<T>; children: (data: T) => ReactNode }): JSX.Element {
  const { data, error, reload } = props.load;
  return (
    <>
      {error && (
        <div className="alert" role="alert">
          <span>
            {error} {data !== undefined && "What is shown is out of date."}
          </span>
          <button type="button" onClick={reload}>
            Try again
          </button>
        </div>
      )}
      {data !== undefined && props.children(data)}
      {data === undefined && !error && (
        <p className="empty loading" role="status">
          Loading…
        </p>
      )}
    </>
  );
}

export function AttributeList({ attributes }: { attributes: Attributes }): JSX.Element {
  const entries = ownEntries(attributes);
  if (entries.length === 0) return <span className="muted">defaults</span>;
  return (
    <ul className="attributes">
      {entries.map(([key, value]) => (
        <li key={key}>
          <span className="muted">{key}=</span>
          {value}
        </li>
      ))}
    </ul>
  );
}

export function Logo(): JSX.Element {
  return (
    <span className="logo">
      <img src="/console/icon.svg" alt="" width={26} height={26} />
      Headrace
    </span>
  );
}
