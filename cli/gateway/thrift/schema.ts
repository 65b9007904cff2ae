/** The calls that change the tree model's schema or delete its data. Each runs as SQL. */
import { fail, hasCode } from "../../../core/errors.ts";
import { nodeOf } from "../../../core/path.ts";
import { quoteName } from "../../../core/statement/spelling.ts";
import { OK, statusOfAll, statusOfError } from "../../../formats/thrift/replies.ts";
import type { Request, Result, Status } from "../../../formats/thrift/service.ts";
import {
  changeTemplate,
  createAligned,
  createSeries,
  createTemplate,
  deleteData,
  pathIn,
  patternsIn,
  seriesList,
} from "../../../formats/thrift/statements.ts";
import type { Connection, Handlers } from "./connection.ts";
import { runForEffect } from "./statements.ts";

/** How many statements of one call are under way at once. */
const LANES = 8;

/** A name's position is its code in `TemplateQueryType`. */
const TEMPLATE_QUERIES = [
  "count",
  "is-series",
  "is-path",
  "series",
  "templates",
  "set-on",
  "used-by",
] as const;

async function queryTemplate(
  connection: Connection,
  { name, queryType, measurement = "" }: Request<"querySchemaTemplate">,
): Promise<Partial<Result<"querySchemaTemplate">>> {
  const firstColumn = async (sql: string): Promise<string[]> => {
    const { rows } = await connection.ask(({ api }) =>
      api.json<{ rows: [string][] }>({
        method: "POST",
        path: "/v1/sql",
        body: { dialect: "tree", sql },
      }),
    );
    return rows.map(([value]) => value);
  };
  const template = `DEVICE TEMPLATE ${quoteName(name, "tree")}`;
  const kind =
    TEMPLATE_QUERIES[queryType] ??
    fail("INVALID_REQUEST", `${queryType} is not a kind of query about templates.`);
  if (kind === "templates") return { measurements: await firstColumn("SHOW DEVICE TEMPLATES") };
  if (kind === "set-on") return { measurements: await firstColumn(`SHOW PATHS SET ${template}`) };
  if (kind === "used-by")
    return { measurements: await firstColumn(`SHOW PATHS USING ${template}`) };
  const measurements = await firstColumn(`SHOW NODES IN ${template}`);
  if (kind === "series") return { measurements };
  if (kind === "count") return { count: measurements.length };
  return {
    result: measurements.includes(measurement) || measurements.includes(nodeOf(measurement)),
  };
}

export function schemaCalls(connection: Connection): Handlers {
  const run = async (sql: string): Promise<Status> =>
    (await runForEffect(connection, sql, "tree")).status;

  /** As in IoTDB, one that fails does not keep the others from being done. */
  async function runAll(statements: readonly (() => string)[]): Promise<Status> {
    const statuses: Status[] = [];
    const left = statements.entries();
    const lane = async (): Promise<void> => {
      for (const [at, statement] of left) {
        try {
          statuses[at] = await run(statement());
        } catch (error) {
          if (hasCode(error, "UNAVAILABLE", "OVERLOADED", "CREDENTIALS_MISSING")) throw error;
          statuses[at] = statusOfError(error);
        }
      }
    };
    await Promise.all(Array.from({ length: LANES }, lane));
    return statusOfAll(statuses);
  }

  return {
    setStorageGroup: ({ storageGroup }) => run(`CREATE DATABASE ${pathIn(storageGroup)}`),
    deleteStorageGroups: ({ storageGroup }) => run(`DELETE DATABASE ${patternsIn(storageGroup)}`),
    deleteTimeseries: ({ path }) => run(`DELETE TIMESERIES ${patternsIn(path)}`),
    deleteData: ({ req }) => run(deleteData(req)),
    createTimeseries({ req }) {
      const [statement] = createSeries([req.path], {
        dataTypes: [req.dataType],
        encodings: [req.encoding],
        compressors: [req.compressor],
        aliases: [req.measurementAlias ?? ""],
        tagsList: [req.tags ?? {}],
        attributesList: [req.attributes ?? {}],
      });
      return run(statement());
    },
    createAlignedTimeseries: ({ req }) => run(createAligned(req)),
    createMultiTimeseries: ({ req }) =>
      runAll(createSeries(req.paths, { ...req, aliases: req.measurementAliasList })),

    createSchemaTemplate: ({ req }) => run(createTemplate(req)),
    appendSchemaTemplate: ({ req }) =>
      run(
        changeTemplate({
          kind: "extend-template",
          template: req.name,
          series: seriesList(req.measurements, req),
        }),
      ),
    setSchemaTemplate: ({ req }) =>
      run(changeTemplate({ kind: "set-template", template: req.templateName, at: req.prefixPath })),
    unsetSchemaTemplate: ({ req }) =>
      run(
        changeTemplate({ kind: "unset-template", template: req.templateName, at: req.prefixPath }),
      ),
    dropSchemaTemplate: ({ req }) =>
      run(changeTemplate({ kind: "drop-template", template: req.templateName })),
    createTimeseriesUsingSchemaTemplate: ({ req }) =>
      runAll(
        req.devicePathList.map(
          (device) => () => `CREATE TIMESERIES USING DEVICE TEMPLATE ON ${pathIn(device)}`,
        ),
      ),
    querySchemaTemplate: async ({ req }) => ({
      status: OK,
      queryType: req.queryType,
      ...(await queryTemplate(connection, req)),
    }),
  };
}
