/** Random conditions and pages, and what they and the aggregates mean over plain arrays. */
import fc from "fast-check";

export const small = fc.integer({ min: -6, max: 12 });
export const page = fc.record({ limit: fc.integer({ min: 1, max: 30 }), offset: fc.nat(3) });

const OPERATORS = {
  "=": (a, b) => a === b,
  "!=": (a, b) => a !== b,
  "<": (a, b) => a < b,
  ">=": (a, b) => a >= b,
};

/** SQL, and what it means for a row: true, false or null. A row counts its time from `epoch`. */
export function conditions(names, extra = [], epoch = 0n) {
  const spelled = (of, n) => (of === "time" && n !== null ? epoch + BigInt(n) : n);
  const comparable = fc.constantFrom(...(epoch === 0n ? ["time"] : []), ...names);
  const name = fc.constantFrom("time", ...names);
  const operator = fc.constantFrom(...Object.keys(OPERATORS));
  const strict = (of, holds) => (row) => (row[of] === null ? null : holds(row[of], row));
  const both =
    (word, wins) =>
    ([a, b]) => ({
      sql: `(${a.sql} ${word} ${b.sql})`,
      holds: (row) => {
        const truths = [a.holds(row), b.holds(row)];
        return truths.includes(wins) ? wins : truths.includes(null) ? null : !wins;
      },
    });
  return fc.letrec((tie) => ({
    any: fc.oneof(
      { maxDepth: 3 },
      fc.tuple(name, operator, small).map(([of, op, n]) => ({
        sql: `${of} ${op} ${spelled(of, n)}`,
        holds: strict(of, (v) => OPERATORS[op](v, n)),
      })),
      fc.tuple(name, operator, small).map(([of, op, n]) => ({
        sql: `${spelled(of, n)} ${op} ${of}`,
        holds: strict(of, (v) => OPERATORS[op](n, v)),
      })),
      fc.tuple(comparable, operator, comparable).map(([of, op, other]) => ({
        sql: `${of} ${op} ${other}`,
        holds: strict(of, (v, row) => (row[other] === null ? null : OPERATORS[op](v, row[other]))),
      })),
      fc.tuple(name, fc.array(fc.option(small), { minLength: 1 })).map(([of, list]) => ({
        sql: `${of} in (${list.map((n) => String(spelled(of, n)))})`,
        holds: strict(of, (v) => list.includes(v) || (list.includes(null) ? null : false)),
      })),
      name.map((of) => ({ sql: `${of} is null`, holds: (row) => row[of] === null })),
      ...extra.map((one) => fc.constant(one)),
      tie("any").map(({ sql, holds }) => ({
        sql: `not (${sql})`,
        holds: (row) => (holds(row) === null ? null : !holds(row)),
      })),
      fc.tuple(tie("any"), tie("any")).map(both("and", false)),
      fc.tuple(tie("any"), tie("any")).map(both("or", true)),
    ),
  })).any;
}

export function aggregatesOf(all, name) {
  const values = all.map((row) => row[name]).filter((value) => value !== null);
  const sum = values.reduce((a, b) => a + b, 0);
  const others = [
    Math.min(...values),
    Math.max(...values),
    sum,
    sum / values.length,
    values[0],
    values.at(-1),
  ];
  return [BigInt(values.length), ...others.map((value) => (values.length ? value : null))];
}

export const paged = (all, { limit, offset }) => all.slice(offset, offset + limit);
export const pageSql = ({ limit, offset }) => `limit ${limit} offset ${offset}`;
