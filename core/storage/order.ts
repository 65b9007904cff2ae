import { loadRange, overlaps } from "../time.ts";
import type { FileRecord } from "./manifest.ts";

function compareFlushOrder(a: FileRecord, b: FileRecord): number {
  return (
    Number(b.sequence) - Number(a.sequence) ||
    a.time - b.time ||
    a.version - b.version ||
    a.inner - b.inner ||
    a.cross - b.cross ||
    Number(a.key > b.key) - Number(a.key < b.key)
  );
}

/**
 * Sequence files before unsequence files, then by file time, version, compaction counts and path.
 * Where two files hold the same cell, the later one in this order holds the value that wins.
 */
export function inFlushOrder(files: readonly FileRecord[]): FileRecord[] {
  return files.toSorted(compareFlushOrder);
}

/** The order in which deletions can be placed among files. It may put a winning value first. */
export function inProgressOrder(files: readonly FileRecord[]): FileRecord[] {
  return files.toSorted((a, b) => a.progressIndex - b.progressIndex || compareFlushOrder(a, b));
}

/** Those of `files` that may hold a later value for a cell of `file`. */
export function filesThatOverride(file: FileRecord, files: readonly FileRecord[]): FileRecord[] {
  const range = loadRange(file.range);
  // A sequence file overwrites nothing, and files that share a version share no cell.
  return files.filter(
    (other) =>
      !other.sequence &&
      (file.sequence || other.version > file.version) &&
      overlaps(range, loadRange(other.range)),
  );
}
