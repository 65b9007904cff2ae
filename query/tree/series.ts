/** The series that the names of a tree query stand for. */

import type { DeviceSchema, SeriesSchema } from "../../core/catalog/schema.ts";
import { compareDevices, treeDeviceId } from "../../core/device.ts";
import { splitPath } from "../../core/path.ts";
import { hasWildcard } from "../../core/pattern/automaton.ts";
import { compilePattern, type PathPattern } from "../../core/pattern/path-pattern.ts";
import { partsOf } from "../../core/statement/expression.ts";
import type { Expression } from "../../core/statement/select.ts";
import { parseTreeExpression } from "../../formats/sql/index.ts";
import type { Catalog } from "../context.ts";

/** A view's source may have become a view itself, and so on round a circle. */
const VIEW_DEPTH_MAX = 8;

export interface Series extends Pick<SeriesSchema, "name" | "type" | "tags" | "alias"> {
  readonly device: string;
  /** A view's expression over full paths. */
  readonly definition?: Expression;
}

/** The names that an expression may use: full paths, or with ALIGN BY DEVICE one device's measurements. */
export interface Names {
  /** The names that a written one stands for. */
  expand(pattern: string): readonly string[];
  /** Of a name that `expand` gave, or that a view uses. */
  seriesOf(name: string): Series;
}

export function pathsIn(expression: Expression): string[] {
  return partsOf(expression).flatMap((part) => (part.kind === "path" ? part.path : []));
}

export class SeriesIndex {
  /** By their full paths, under their aliases too. */
  readonly #byPath = new Map<string, Series>();
  /** Those that the query itself names, by device. */
  readonly #devices = new Map<string, Series[]>();
  readonly #patterns = new Map<string, PathPattern>();
  readonly #matches = new Map<string, readonly string[]>();

  /** A view is left out unless all its sources exist and the user may read them. */
  static async load(named: readonly DeviceSchema[], catalog: Catalog): Promise<SeriesIndex> {
    const index = new SeriesIndex();
    let wanted = index.#add(named, catalog);
    for (let depth = 0; wanted.length > 0 && depth < VIEW_DEPTH_MAX; depth++) {
      wanted = index.#add(await catalog.series(wanted), catalog);
    }
    const ordered = named
      .map((it) => ({ ...it, id: treeDeviceId(it.device) }))
      .sort((a, b) => compareDevices(a.id, b.id));
    for (const { device, series } of ordered) {
      const own = series.map(({ name }) => index.seriesOf(`${device}.${name}`));
      index.#devices.set(
        device,
        own.filter((one) => index.#isWhole(one, 0)),
      );
    }
    return index;
  }

  /** Gives the sources of views that are still unknown. */
  #add(devices: readonly DeviceSchema[], { precision, zone }: Catalog): string[] {
    const sources = new Set<string>();
    for (const { device, series } of devices) {
      for (const { name, type, tags, alias, view } of series) {
        const definition =
          view === undefined ? undefined : parseTreeExpression(view, { precision, zone, now: 0n });
        const one: Series = { device, name, type, tags, alias, definition };
        this.#byPath.set(`${device}.${name}`, one);
        if (alias !== undefined) this.#byPath.set(`${device}.${alias}`, one);
        for (const path of definition ? pathsIn(definition) : []) sources.add(path);
      }
    }
    return [...sources].filter((path) => !this.#byPath.has(path));
  }

  #isWhole(series: Series | undefined, depth: number): boolean {
    if (!series?.definition) return series !== undefined;
    return (
      depth < VIEW_DEPTH_MAX &&
      pathsIn(series.definition).every((path) => this.#isWhole(this.#byPath.get(path), depth + 1))
    );
  }

  seriesOf(path: string): Series {
    return this.#byPath.get(path) as Series;
  }

  /** Those that hold data, the sources of views among them. */
  storedDevices(): string[] {
    return [
      ...new Set(
        [...this.#byPath.values()].flatMap(({ device, definition }) => (definition ? [] : device)),
      ),
    ];
  }

  #compiled(pattern: string): PathPattern {
    const compiled = this.#patterns.get(pattern) ?? compilePattern(pattern);
    this.#patterns.set(pattern, compiled);
    return compiled;
  }

  /** The names on one device that a measurement pattern matches. A wildcard matches no alias. */
  #measurements(device: string, pattern: string): string[] {
    if (!isWild(pattern))
      return this.#isWhole(this.#byPath.get(`${device}.${pattern}`), 0) ? [pattern] : [];
    const names = (this.#devices.get(device) ?? []).map(({ name }) => name);
    return pattern === "*"
      ? names
      : names.filter((name) => this.#compiled(`root.${pattern}`).matches(`root.${name}`));
  }

  devicesMatching(pattern: string): string[] {
    if (!isWild(pattern)) return this.#devices.has(pattern) ? [pattern] : [];
    return [...this.#devices.keys()].filter((device) => this.#compiled(pattern).matches(device));
  }

  #paths(pattern: string): readonly string[] {
    const nodes = splitPath(pattern);
    const last = nodes.pop() as string;
    const devices =
      last === "**" ? [...this.#devices.keys()] : this.devicesMatching(nodes.join("."));
    const paths = devices.flatMap((device) =>
      this.#measurements(device, last === "**" ? "*" : last).map((name) => `${device}.${name}`),
    );
    return last === "**" ? paths.filter((path) => this.#compiled(pattern).matches(path)) : paths;
  }

  /** Each name is appended to each path of FROM, unless it starts at `root`. */
  below(from: readonly string[]): Names {
    const pathsOf = (pattern: string): readonly string[] => {
      const paths = this.#matches.get(pattern) ?? this.#paths(pattern);
      this.#matches.set(pattern, paths);
      return paths;
    };
    return {
      expand: (name) => fullPatterns(name, from).flatMap(pathsOf),
      seriesOf: (path) => this.seriesOf(path),
    };
  }

  on(device: string): Names {
    return {
      expand: (name) => this.#measurements(device, name),
      seriesOf: (name) => this.seriesOf(name.startsWith("root.") ? name : `${device}.${name}`),
    };
  }

  /** Equal for devices on which a query has the same columns and types. */
  signatureOf(device: string): string {
    const series = this.#devices.get(device) ?? [];
    return JSON.stringify(
      series.map(({ name, alias, type, definition }) => [name, alias, definition ? device : type]),
    );
  }
}

function isWild(pattern: string): boolean {
  return splitPath(pattern).some(hasWildcard);
}

export function fullPatterns(name: string, from: readonly string[]): string[] {
  return name.startsWith("root.") ? [name] : from.map((path) => `${path}.${name}`);
}
