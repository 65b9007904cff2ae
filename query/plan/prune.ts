/** Drops the columns that nothing uses, so that they are neither read nor carried. */
import { type Column, columnsIn, type Typed } from "../expression/typed.ts";
import type { Feed, Plan, Scan, Subquery } from "./plan.ts";
import { columnsOf } from "./shape.ts";

type Needed = ReadonlyMap<number, Column>;

function adding(needed: Needed, ...more: readonly (readonly Typed[])[]): Needed {
  return columnsIn(more.flat(), new Map(needed));
}

function among(columns: readonly Column[], needed: Needed): Column[] {
  return columns.filter(({ id }) => needed.has(id));
}

function pruneScan(scan: Scan, needed: Needed): Scan {
  // In tree data, every field of the scan has a say in which rows exist.
  const isTable = scan.source.kind === "table" && !scan.source.schema.view;
  const tested = columnsIn([scan.filter]);
  const fields = scan.fields.filter(
    ({ column: { id } }) => !isTable || needed.has(id) || tested.has(id),
  );
  const isKept = ({ id }: Column): boolean =>
    needed.has(id) || (id === scan.time.id && scan.deviceOrder !== undefined);
  return { ...scan, fields, columns: scan.columns.filter(isKept) };
}

function pruneFeed(feed: Feed): Feed {
  return {
    ...feed,
    input: prune(
      feed.input,
      columnsIn([...feed.keys, ...feed.targets.flatMap(({ args }) => args)]),
    ),
  };
}

function pruneSubquery(subquery: Subquery): Subquery {
  return {
    ...subquery,
    plan: prune(subquery.plan, columnsIn(subquery.use === "exists" ? [] : [subquery.output])),
  };
}

/** What an operator with one input uses of it for itself. */
function usedBy(plan: Plan): readonly Typed[] {
  switch (plan.kind) {
    case "sort":
      return plan.keys.map(({ column }) => column);
    case "window":
      return [
        ...plan.partitionBy,
        ...plan.orderBy.map(({ column }) => column),
        ...plan.calls.flatMap((call) => call.function.args),
      ];
    case "repeat":
      return [plan.count];
    case "fill":
      return [...plan.targets, ...plan.groups, ...(plan.time ? [plan.time] : [])];
    case "gap-fill":
      return [plan.time, ...plan.groups];
    case "lookup":
      return plan.keys.map(([inner]) => inner);
    case "apply": {
      const { outer, use } = plan.subquery;
      return typeof use === "string" ? outer : [...outer, use.operand];
    }
    default:
      return [];
  }
}

export function prune(plan: Plan, needed: Needed): Plan {
  switch (plan.kind) {
    case "scan":
      return pruneScan(plan, needed);
    case "rows":
    case "each-device":
      return plan;
    case "filter": {
      const input = prune(plan.input, adding(needed, [plan.condition]));
      return { ...plan, input, columns: among(columnsOf(input), needed) };
    }
    case "project": {
      const assignments = plan.assignments.filter(([{ id }]) => needed.has(id));
      const input = prune(plan.input, columnsIn(assignments.map(([, value]) => value)));
      const given = new Set(columnsOf(input));
      const isIdle =
        assignments.length === given.size &&
        assignments.every(([column, value]) => column === value && given.has(column));
      return isIdle ? input : { ...plan, input, assignments };
    }
    case "group":
    case "time-windows":
      return { ...plan, feeds: plan.feeds.map(pruneFeed) };
    case "join": {
      const ofPairs = plan.asOf ? [plan.asOf.left, plan.asOf.right] : [];
      const used = adding(needed, plan.keys.flat(), ofPairs, [plan.condition]);
      return { ...plan, left: prune(plan.left, used), right: prune(plan.right, used) };
    }
    case "time-join": {
      const used = adding(needed, [plan.time]);
      return { ...plan, inputs: plan.inputs.map((scan) => pruneScan(scan, used)) };
    }
    case "union":
      return {
        ...plan,
        inputs: plan.inputs.map((input) => prune(input, needed)),
        columns: among(plan.columns, needed),
      };
    case "unpivot":
      return { ...plan, input: prune(plan.input, columnsIn(plan.rows.flat())) };
    case "apply":
    case "let":
      return {
        ...plan,
        input: prune(plan.input, adding(needed, usedBy(plan))),
        subquery: pruneSubquery(plan.subquery),
      };
    default:
      return { ...plan, input: prune(plan.input, adding(needed, usedBy(plan))) };
  }
}
