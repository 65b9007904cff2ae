/** Where SELECT INTO puts each column. */
import { fail, quoted } from "../../core/errors.ts";
import {
  canonicalDevice,
  canonicalMeasurement,
  nodeOf,
  splitPath,
  textOf,
} from "../../core/path.ts";
import type { IntoTarget } from "../../core/statement/select.ts";
import type { Output, TreeQuery } from "./result.ts";

export interface Destination {
  /** Null unless the query is aligned by device. */
  readonly sourceDevice: string | null;
  /** The place among the selected columns. */
  readonly column: number;
  readonly device: string;
  readonly measurement: string;
  readonly aligned: boolean;
}

const NODE_MARK = /\$\{(\d+)\}/g;

export function hasMarks(written: string): boolean {
  return splitPath(written).some((node) => !node.startsWith("`") && /::|\$\{/.test(node));
}

/** `source` are the nodes of the source's path. Its measurement is null for a computed column. */
function substituted(node: string, source: readonly (string | null)[]): string {
  if (!hasMarks(node)) return node;
  const nodeAt = (_: string, level: string): string =>
    textOf(
      source[Number(level)] ??
        fail(
          "SQL_SEMANTIC",
          `${quoted(node)} names level ${level}, which the source has no node at.`,
        ),
    );
  return nodeOf(node.replace(NODE_MARK, nodeAt));
}

export function pathOf(
  device: string,
  measurement: string,
  source: readonly (string | null)[],
): Pick<Destination, "device" | "measurement"> {
  const nodes = splitPath(device);
  const copiesRest = nodes.at(-1) === "::";
  if (copiesRest) nodes.pop();
  if (source.length === 0 && (copiesRest || hasMarks(device) || hasMarks(measurement))) {
    fail("SQL_SEMANTIC", "A placeholder can copy nodes of a path only from a plain series.");
  }
  const rest = copiesRest ? source.slice(nodes.length, -1) : [];
  return {
    device: canonicalDevice([...nodes.map((node) => substituted(node, source)), ...rest].join(".")),
    measurement: canonicalMeasurement(
      substituted(measurement === "::" ? `\${${source.length - 1}}` : measurement, source),
    ),
  };
}

function requireCount(given: number, wanted: number, what: string): void {
  if (given !== wanted)
    fail("SQL_SEMANTIC", `The query has ${wanted} ${what}, and INTO names ${given}.`);
}

function byTime(targets: readonly IntoTarget[], selected: readonly Output[]): Destination[] {
  const all = targets.flatMap(({ measurements, ...target }) =>
    measurements.map((measurement) => ({ ...target, measurement })),
  );
  const servesAll = all.length === 1 && (hasMarks(all[0].device) || hasMarks(all[0].measurement));
  if (!servesAll) requireCount(all.length, selected.length, "columns");
  return selected.map(({ expression }, column) => {
    const { device, measurement, aligned } = all[servesAll ? 0 : column];
    return {
      sourceDevice: null,
      column,
      aligned,
      ...pathOf(device, measurement, expression.kind === "path" ? splitPath(expression.path) : []),
    };
  });
}

function byDevice(
  targets: readonly IntoTarget[],
  selected: readonly Output[],
  devices: NonNullable<TreeQuery["devices"]>,
): Destination[] {
  const servesAll =
    targets.length === 1 && [targets[0].device, ...targets[0].measurements].some(hasMarks);
  if (!servesAll) requireCount(targets.length, devices.size, "devices");
  return [...devices].flatMap(([sourceDevice, columns], at) => {
    const { device, measurements, aligned } = targets[servesAll ? 0 : at];
    const namesAll = measurements.length === 1 && hasMarks(measurements[0]);
    if (!namesAll) requireCount(measurements.length, selected.length, "columns");
    return columns.map((column) => {
      const { expression } = selected[column];
      const source = [
        ...splitPath(sourceDevice),
        expression.kind === "path" ? expression.path : null,
      ];
      return {
        sourceDevice,
        column,
        aligned,
        ...pathOf(device, measurements[namesAll ? 0 : column], source),
      };
    });
  });
}

export function destinationsOf(
  targets: readonly IntoTarget[],
  { selected, devices }: TreeQuery,
): Destination[] {
  if (selected.length === 0) return [];
  const all = devices ? byDevice(targets, selected, devices) : byTime(targets, selected);
  const paths = new Set<string>();
  const alignments = new Map<string, boolean>();
  for (const { device, measurement, aligned } of all) {
    const path = `${device}.${measurement}`;
    if (paths.size === paths.add(path).size)
      fail("SQL_SEMANTIC", `INTO would write two columns to ${quoted(path)}.`);
    if (alignments.get(device) === !aligned)
      fail("SQL_SEMANTIC", `INTO names ${quoted(device)} both with ALIGNED and without.`);
    alignments.set(device, aligned);
  }
  return all;
}
