/** The orders in which a region's tree devices are gone through, each by an index of its own. */

import { createHash } from "node:crypto";
import type { SeriesSchema } from "../../core/catalog/schema.ts";
import type { SeriesOptions } from "../../core/catalog/series.ts";
import type { DeviceId } from "../../core/device.ts";
import { treeDevicePath } from "../../core/device.ts";
import { deviceOfSortKey, keyAfter, keyPast, type Seek } from "../../core/device-order.ts";
import { PatternAutomaton } from "../../core/pattern/automaton.ts";
import {
  devicePatternsOf,
  pathPast,
  seekPaths,
  seekSubtree,
  sharedPrefixOf,
} from "../../core/pattern/device-seek.ts";

/** 96 bits, so that no two shapes are taken for one. */
const SHAPE_CHARACTERS = 16;

export function shapeOf(series: readonly SeriesSchema[]): string {
  const parts = series.map(({ name, type, alias, view }) =>
    JSON.stringify([name, type, alias, view]),
  );
  const digest = createHash("sha256").update(parts.sort().join()).digest("base64url");
  return digest.slice(0, SHAPE_CHARACTERS);
}

export interface SeriesWalk {
  /** The key that a row is given. */
  readonly key: string;
  /** What follows FROM. Its first parameter is where to start, and its second how many to read. */
  readonly rows: string;
  readonly first: string | null;
  readonly seek: Seek;
  after(key: string): string;
}

/** It leaves a shape at its first device that matches. */
function byShape(
  devices: readonly string[][],
  accepts?: (device: DeviceId) => boolean,
): SeriesWalk {
  const inSubtree = seekSubtree(sharedPrefixOf(devices));
  const patterns = new PatternAutomaton(devices.map((nodes) => nodes.join(".")));
  const shapeIn = (key: string): string => key.slice(0, SHAPE_CHARACTERS);
  let taken: string | undefined;
  return {
    key: "shape || sort_key",
    rows: `devices INDEXED BY devices_by_shape
      WHERE (shape, sort_key) >= (substr(?1, 1, ${SHAPE_CHARACTERS}), substr(?1, ${SHAPE_CHARACTERS + 1}))
      ORDER BY shape, sort_key LIMIT ?2`,
    first: "",
    seek(key) {
      const [shape, own] = [shapeIn(key), key.slice(SHAPE_CHARACTERS)];
      const next = shape === taken ? null : inSubtree(own);
      if (next !== own) return next === null ? keyPast(shape) : shape + next;
      const device = deviceOfSortKey(own);
      const isWanted = patterns.matches(treeDevicePath(device)) && accepts?.(device) !== false;
      return isWanted ? key : keyAfter(key);
    },
    after(key) {
      taken = shapeIn(key);
      return keyPast(taken);
    },
  };
}

export function walkOf(
  patterns: readonly string[],
  order: SeriesOptions["order"],
  accepts?: (device: DeviceId) => boolean,
): SeriesWalk {
  const devices = devicePatternsOf(patterns);
  if (order === "shape") return byShape(devices, accepts);
  if (order === "descending") {
    const prefix = sharedPrefixOf(devices).join(".");
    return {
      key: "path",
      rows: "devices WHERE path < ?1 ORDER BY path DESC LIMIT ?2",
      first: pathPast(prefix),
      seek: (path) => (path.startsWith(prefix) ? path : null),
      after: (path) => path,
    };
  }
  const key = order === "device" ? "sort_key" : "path";
  const seek = order === "device" ? seekSubtree(sharedPrefixOf(devices)) : seekPaths(devices);
  const rows = `devices WHERE ${key} >= ?1 ORDER BY ${key} LIMIT ?2`;
  return { key, rows, first: seek(order === "device" ? "" : "root"), seek, after: keyAfter };
}
