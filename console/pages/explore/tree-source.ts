import { type DataType, HeadraceError } from "../../../clients/typescript/index.ts";
import {
  canonicalDevice,
  canonicalMeasurement,
  isUnder,
  partPath,
  textOf,
} from "../../../core/path.ts";
import { printPath, quoteName, quoteString } from "../../../core/statement/spelling.ts";
import { TIME_MAX } from "../../../core/time.ts";
import type { Ask } from "../sql/run.ts";
import { foundOf, pageClause, type Source, timeCondition } from "./source.ts";

function pathOf(device: string): string {
  return printPath(canonicalDevice(device));
}

/** Always in backticks, since a series may be called as a keyword is. */
function nameOf(series: string): string {
  return quoteName(textOf(canonicalMeasurement(series)), "tree");
}

function containing(subject: "DEVICE" | "TIMESERIES", text: string): string {
  return text ? `WHERE ${subject} CONTAINS ${quoteString(text)}` : "";
}

/** The tree dialect leaves out what a user may not see, so nothing found does not mean nothing there. */
async function requireListable(ask: Ask, user: string, path: string): Promise<void> {
  const { rows } = await ask("tree", `LIST PRIVILEGES OF USER ${quoteString(user)}`);
  const covers = (scope: string): boolean =>
    scope.endsWith(".**") && isUnder(path, scope.slice(0, -3));
  if (rows.some(([, scope, privilege]) => /_SCHEMA$/.test(`${privilege}`) && covers(`${scope}`)))
    return;
  const message = `Listing this takes the READ_SCHEMA privilege on ${path}.**.`;
  throw new HeadraceError("PERMISSION_DENIED", message, { status: 403 });
}

export function treeSource(database: string, user: string): Source {
  const prefix = pathOf(database);
  return {
    dialect: "tree",
    id: `tree ${database}`,
    labelOf: (device) =>
      device.startsWith(`${database}.`) ? device.slice(database.length + 1) : device,
    async devices(ask, search) {
      const where = containing("DEVICE", search.text);
      // A database may be a device itself, which no pattern matches together with those below it.
      const own = (await ask("tree", `SHOW DEVICES ${prefix} ${where}`)).rows;
      const isFirst = search.page === 1;
      const page = pageClause(search, isFirst ? 0 : own.length);
      const { rows } = await ask("tree", `SHOW DEVICES ${prefix}.** ${where} ${page}`);
      const found = foundOf([...(isFirst ? own : []), ...rows], ([path]) => String(path));
      const seesAny =
        found.items.length > 0 ||
        (await ask("tree", `SHOW DEVICES ${prefix}.** LIMIT 1`)).rows.length > 0;
      if (!seesAny) await requireListable(ask, user, database);
      return found;
    },
    async countDevices(ask, text) {
      const counts = [prefix, `${prefix}.**`].map(async (pattern) => {
        const { rows } = await ask(
          "tree",
          `COUNT DEVICES ${pattern} ${containing("DEVICE", text)}`,
        );
        return rows[0][0] as bigint;
      });
      return (await Promise.all(counts)).reduce((a, b) => a + b);
    },
    async series(ask, device, search) {
      const where = containing("TIMESERIES", search.text);
      const { rows } = await ask(
        "tree",
        `SHOW TIMESERIES ${pathOf(device)}.* ${where} ${pageClause(search)}`,
      );
      if (rows.length === 0 && !search.text)
        await requireListable(ask, user, canonicalDevice(device));
      return foundOf(rows, ([path, , , type]) => ({
        name: partPath(String(path))[1],
        type: type as DataType,
      }));
    },
    async typeOf(ask, device, name) {
      const path = `${pathOf(device)}.${nameOf(name)}`;
      const { columns } = await ask(
        "tree",
        `SELECT ${nameOf(name)} FROM ${pathOf(device)} LIMIT 1`,
      );
      if (columns.length > 1) return columns[1].type;
      if ((await ask("tree", `SHOW TIMESERIES ${path}`)).rows.length === 0) return null;
      const message = `Reading this takes the READ_DATA privilege on ${device}.${name}.`;
      throw new HeadraceError("PERMISSION_DENIED", message, { status: 403 });
    },
    extentSql(device, names) {
      const ends = names.map(nameOf).map((name) => `min_time(${name}), max_time(${name})`);
      return `SELECT ${ends.join(", ")} FROM ${pathOf(device)}`;
    },
    pointsSql: (device, name, range, limit) =>
      `SELECT ${nameOf(name)} FROM ${pathOf(device)}\nWHERE ${timeCondition(range)}\nORDER BY time DESC LIMIT ${limit}`,
    windowsSql(device, name, { start, end }, width) {
      const calls = ["count", "avg", "min_value", "max_value"].map(
        (it) => `${it}(${nameOf(name)})`,
      );
      const after = end < TIME_MAX ? end + 1n : end;
      return `SELECT ${calls.join(", ")} FROM ${pathOf(device)}\nGROUP BY ([${start}, ${after}), ${width})`;
    },
  };
}
