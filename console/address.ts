/**
 * A view's state is in its address, `#/page?key=value`. That part never reaches the server, so a
 * statement in it is neither logged nor too long. Users' names go in values, never in the path.
 */
import { useMemo } from "react";
import { navigate, useLocationProperty } from "wouter/use-browser-location";

/** A value that is null, undefined or empty is left out. */
export type Params = Readonly<Record<string, string | number | null | undefined>>;

export interface Move {
  /** Makes no step for Back, as suits each letter of a search. */
  readonly replace?: boolean;
}

function pathNow(): string {
  return location.hash.slice(1).split("?", 1)[0] || "/";
}

function queryNow(): string {
  return /\?(.*)/s.exec(location.hash)?.[1] ?? "";
}

/** For a plain `<a>`: `href("/pipes", { state: "Failing" })`. */
export function href(path: string, params: Params = {}): string {
  const given = Object.entries(params).filter(([, value]) => (value ?? "") !== "");
  const query = new URLSearchParams(given.map(([key, value]) => [key, String(value)]));
  return `#${path}${given.length > 0 ? `?${query}` : ""}`;
}

export function go(address: string, move?: Move): void {
  if (address !== location.hash) navigate(address, move);
}

/** Changes these values of the address in one step, and keeps the others. */
export function setParams(changes: Params, move?: Move): void {
  go(href(pathNow(), { ...Object.fromEntries(new URLSearchParams(queryNow())), ...changes }), move);
}

export function useParams(): URLSearchParams {
  const query = useLocationProperty(queryNow);
  return useMemo(() => new URLSearchParams(query), [query]);
}

export type ParamState<Value> = [value: Value, set: (value: Value, move?: Move) => void];

/** As `useState`, in the address. */
export function useParam(name: string, fallback = ""): ParamState<string> {
  const value = useLocationProperty(() => new URLSearchParams(queryNow()).get(name) ?? fallback);
  return [value, (next, move) => setParams({ [name]: next === fallback ? null : next }, move)];
}

/** One of `choices`: the first, unless the address names another. */
export function useChoice<Value extends string>(
  name: string,
  choices: readonly Value[],
): ParamState<Value> {
  const [value, set] = useParam(name, choices[0]);
  return [choices.find((choice) => choice === value) ?? choices[0], set];
}

/** The router's view of the address. */
export function usePath(): [path: string, move: (to: string, move?: Move) => void] {
  return [useLocationProperty(pathNow), (to, move) => go(`#${to}`, move)];
}
