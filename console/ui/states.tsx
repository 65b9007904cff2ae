import type { JSX, ReactNode } from "react";
import { hasStatus } from "../api/client.ts";
import type { Load } from "../api/load.ts";
import { Button } from "./button.tsx";
import { Icon } from "./icon.tsx";
import { Moment, Notice } from "./layout.tsx";

/** For when the service has answered, and there is nothing. */
export function Empty(props: { title: string; children?: ReactNode }): JSX.Element {
  return (
    <div className="state">
      <strong>{props.title}</strong>
      {props.children && <div>{props.children}</div>}
    </div>
  );
}

export function Loading(): JSX.Element {
  return (
    <div className="state" role="status">
      <span className="spinner" />
      Loading…
    </div>
  );
}

export function Forbidden({ children }: { children: ReactNode }): JSX.Element {
  return (
    <div className="state" role="status">
      <Icon name="lock" />
      <strong>You may not see this</strong>
      <div>{children}</div>
    </div>
  );
}

export function Failed(props: { error: Error; onRetry: () => void }): JSX.Element {
  return (
    <div className="state bad" role="alert">
      <Icon name="warning" />
      <strong>This could not be loaded</strong>
      <div>{props.error.message}</div>
      <Button onClick={props.onRetry}>Try again</Button>
    </div>
  );
}

/**
 * Tells loading, forbidden, failed and empty apart, and marks data that is out of date. `empty` is
 * shown in place of an empty array.
 */
export function Loaded<T>(props: {
  load: Load<T>;
  empty?: ReactNode;
  children: (data: T) => ReactNode;
}): JSX.Element {
  const { data, error, loadedAt, isOutdated, reload } = props.load;
  if (error && hasStatus(error, 403)) return <Forbidden>{error.message}</Forbidden>;
  if (error && hasStatus(error, 404)) return <Empty title="Not found">{error.message}</Empty>;
  if (data === undefined) return error ? <Failed error={error} onRetry={reload} /> : <Loading />;
  const isEmpty = props.empty !== undefined && Array.isArray(data) && data.length === 0;
  return (
    <>
      {isOutdated && (
        <Notice tone="warn" action={<Button onClick={reload}>Try again</Button>}>
          <strong>Out of date.</strong> This is how it was at <Moment at={loadedAt} />.{" "}
          {error?.message ?? "The service has not answered since."}
        </Notice>
      )}
      <div className={isOutdated ? "loaded outdated" : "loaded"}>
        {isEmpty ? props.empty : props.children(data)}
      </div>
    </>
  );
}
