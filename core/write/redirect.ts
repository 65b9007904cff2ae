/** A write may name a series by its alias, or by a view that is only another path for it. */
import type { DeviceSchema } from "../catalog/schema.ts";
import { fail, hasCode, quoted } from "../errors.ts";
import { parsePath, partPath } from "../path.ts";
import type { Column, Tablet } from "../tablet.ts";

/** The series that a view's expression names, if that is all that it does. */
export function sourceOfView(view: string): string | null {
  try {
    return parsePath(view).join(".");
  } catch (error) {
    if (hasCode(error, "INVALID_PATH")) return null;
    throw error;
  }
}

/** The paths that stand for others, as far as regions have told. */
export class Redirects {
  readonly #targets = new Map<string, string>();

  get isEmpty(): boolean {
    return this.#targets.size === 0;
  }

  /** `actual` are series that a write has named otherwise than they are. */
  learn(actual: readonly DeviceSchema[]): void {
    for (const { device, series } of actual) {
      for (const { name, alias, view } of series) {
        const path = `${device}.${name}`;
        if (alias !== undefined) this.#targets.set(`${device}.${alias}`, path);
        if (view === undefined) continue;
        this.#targets.set(path, sourceOfView(view) ?? refuseView(path, "is computed"));
      }
    }
  }

  /** Each redirected column becomes a tablet of its own, after the one that it came in. */
  apply(tablets: readonly Tablet[]): readonly Tablet[] {
    if (this.isEmpty) return tablets;
    return tablets.flatMap((tablet): Tablet[] => {
      if (tablet.model !== "tree") return [tablet];
      const kept: Column[] = [];
      const moved: Tablet[] = [];
      for (const column of tablet.columns) {
        const target = this.#targets.get(`${tablet.device}.${column.name}`);
        if (target === undefined) {
          kept.push(column);
          continue;
        }
        if (this.#targets.has(target)) refuseView(target, "is not a series that stores values");
        const [device, name] = partPath(target);
        moved.push({ ...tablet, device, columns: [{ ...column, name }] });
      }
      if (moved.length === 0) return [tablet];
      return kept.length > 0 ? [{ ...tablet, columns: kept }, ...moved] : moved;
    });
  }
}

function refuseView(path: string, cause: string): never {
  fail(
    "SQL_SEMANTIC",
    `The view ${quoted(path)} ${cause}, so nothing can be written through it. Write to its source.`,
  );
}
