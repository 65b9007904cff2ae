/** The rows of some series: one for each time at which any of them has a value. */
import { fail } from "../../core/errors.ts";
import type { Clock } from "../../core/local-time.ts";
import type { Expression } from "../../core/statement/select.ts";
import { type Binder, bind } from "../expression/bind.ts";
import { type Column, newColumn, TRUE, type Typed } from "../expression/typed.ts";
import { cast } from "../functions/cast.ts";
import { noRows } from "../plan/build.ts";
import type { Plan, Scan, TreeData } from "../plan/plan.ts";
import type { Names } from "./series.ts";
import { isAggregate } from "./wildcards.ts";

export interface TreeScope {
  readonly names: Names;
  readonly data: TreeData;
  readonly clock: Clock;
}

/** It gathers the series as expressions are bound, and then plans their reading. */
export class SeriesRows {
  readonly time = newColumn("time", "TIMESTAMP");
  readonly #scope: TreeScope;
  /** By device, and then by measurement. */
  readonly #columns = new Map<string, Map<string, Column>>();

  constructor(scope: TreeScope) {
    this.#scope = scope;
  }

  #valueOf(path: string): Typed {
    const { device, name, type, definition } = this.#scope.names.seriesOf(path);
    if (definition) return bind(definition, this.binder("a view"));
    const own = this.#columns.get(device) ?? new Map<string, Column>();
    const column = own.get(name) ?? newColumn(path, type);
    this.#columns.set(device, own.set(name, column));
    return column;
  }

  /** Aggregates are refused in the name of the `clause`. Only in WHERE is the time other than an INT64. */
  binder(clause: string): Binder {
    const { precision, zone } = this.#scope.clock;
    const resolve = (part: Expression): Typed | undefined => {
      if (isAggregate(part)) fail("SQL_SEMANTIC", `${part.written}() cannot stand in ${clause}.`);
      if (part.kind === "time")
        return clause === "WHERE" ? this.time : cast(this.time, "INT64", this.#scope.clock);
      return part.kind === "path" ? this.#valueOf(part.path) : undefined;
    };
    return { precision, zone, dialect: "tree", time: this.time, resolve };
  }

  plan(descending = false): Plan {
    const { time } = this;
    const inputs = Array.from(
      this.#columns,
      ([path, own]): Scan => ({
        kind: "scan",
        source: { kind: "device", path, data: this.#scope.data },
        time,
        tags: [],
        attributes: [],
        fields: Array.from(own, ([name, column]) => ({ name, column })),
        filter: TRUE,
        columns: [time, ...own.values()],
        descending,
      }),
    );
    return inputs.length > 1
      ? { kind: "time-join", inputs, time, descending }
      : (inputs[0] ?? noRows([time]));
  }
}
