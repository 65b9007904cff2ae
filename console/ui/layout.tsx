import { type JSX, type ReactNode, useEffect } from "react";
import { href, useParams, usePath } from "../address.ts";
import { count } from "../format.ts";
import { useZone } from "../zone.ts";
import { Icon } from "./icon.tsx";

export type Tone = "good" | "warn" | "bad" | "idle";

interface PageProps {
  title: string;
  about?: ReactNode;
  /** The list that this page is one item of. */
  parent?: { readonly title: string; readonly href: string };
  badges?: ReactNode;
  actions?: ReactNode;
  children: ReactNode;
}

export function Page({ title, about, parent, badges, actions, children }: PageProps): JSX.Element {
  useEffect(() => {
    document.title = `${title} · Headrace`;
  }, [title]);
  return (
    <>
      <header className="page-head">
        <div>
          {parent && (
            <a className="parent" href={parent.href}>
              <Icon name="left" />
              {parent.title}
            </a>
          )}
          <div className="page-title">
            <h1 tabIndex={-1}>{title}</h1>
            {badges}
          </div>
          {about && <p className="muted">{about}</p>}
        </div>
        {actions && <div className="actions">{actions}</div>}
      </header>
      {children}
    </>
  );
}

/** As after a real navigation, the keyboard and screen readers start from the page's heading. */
export function focusHeading(): void {
  document.querySelector("h1")?.focus({ preventScroll: true });
}

export function Card(props: {
  title?: ReactNode;
  actions?: ReactNode;
  /** For prose and forms. Lists and charts reach the edges. */
  isPadded?: boolean;
  children: ReactNode;
}): JSX.Element {
  const { title, actions, isPadded, children } = props;
  return (
    <section className="card">
      {title && (
        <header>
          <h2>{title}</h2>
          {actions && <div className="actions">{actions}</div>}
        </header>
      )}
      {isPadded ? <div className="card-body">{children}</div> : children}
    </section>
  );
}

export function Badge({ tone, children }: { tone: Tone; children: ReactNode }): JSX.Element {
  return <span className={`badge ${tone}`}>{children}</span>;
}

/** A quiet label beside a name, such as its dialect. */
export function Tag({ children }: { children: ReactNode }): JSX.Element {
  return <span className="tag">{children}</span>;
}

/** A message in the flow of the page. Screen readers interrupt for a bad one. */
export function Notice(props: {
  tone: Tone;
  action?: ReactNode;
  children: ReactNode;
}): JSX.Element {
  const { tone, action, children } = props;
  return (
    <div className={`notice ${tone}`} role={tone === "bad" ? "alert" : "status"}>
      {tone !== "idle" && <Icon name={tone === "good" ? "check" : "warning"} />}
      <div>{children}</div>
      {action}
    </div>
  );
}

export interface Tab<Id extends string> {
  readonly id: Id;
  readonly title: string;
  readonly count?: number;
}

/** Links that set the address's `param`, which the page reads with `useChoice`. */
export function Tabs<Id extends string>(props: {
  label: string;
  param: string;
  tabs: readonly Tab<Id>[];
  current: Id;
}): JSX.Element {
  const [path] = usePath();
  const params = Object.fromEntries(useParams());
  return (
    <nav className="tabs" aria-label={props.label}>
      {props.tabs.map((tab) => (
        <a
          key={tab.id}
          href={href(path, { ...params, [props.param]: tab.id })}
          aria-current={tab.id === props.current}
        >
          {tab.title} {tab.count !== undefined && <Tag>{count(tab.count)}</Tag>}
        </a>
      ))}
    </nav>
  );
}

/** A time of the service's own clock, in the chosen zone. */
export function Moment({ at }: { at: number }): JSX.Element {
  const zone = useZone();
  return (
    <time dateTime={new Date(at).toISOString()} title={zone.name}>
      {zone.moment(at)}
    </time>
  );
}
