import type { SeriesSchema, TemplateChange } from "../../../core/catalog/schema.ts";
import { isDecorated } from "../../../core/catalog/series-edit.ts";
import { fail } from "../../../core/errors.ts";
import { NAME_CHARACTERS_MAX } from "../../../core/limits.ts";
import type { Statement } from "../../../core/statement.ts";
import { isWellFormed } from "../../utf8.ts";
import { flag, list, optional, rule, type Syntax, when } from "../syntax.ts";
import { exactPath, name, optionalPattern, pattern } from "./names.ts";
import { seriesList } from "./series.ts";

const TEMPLATE = "DEVICE|SCHEMA TEMPLATE";

const templateName = rule([name], (written) =>
  written !== "" && written.length <= NAME_CHARACTERS_MAX && isWellFormed(written)
    ? written
    : fail("SQL_SEMANTIC", `A template's name is 1 to ${NAME_CHARACTERS_MAX} characters of text.`),
);

const templateSeries = rule([seriesList], (series): SeriesSchema[] =>
  series.some(isDecorated)
    ? fail("SQL_SEMANTIC", "The series of a device template have no alias, tags or attributes.")
    : series,
);

function changing(change: TemplateChange): Statement {
  return { kind: "change-template", change };
}

export const templateStatements: Syntax<Statement>[] = [
  rule(
    [`CREATE ${TEMPLATE}`, templateName, flag("ALIGNED"), optional(templateSeries)],
    (template, aligned, series) =>
      changing({ kind: "create-template", template, aligned, series: series ?? [] }),
  ),
  rule([`ALTER ${TEMPLATE}`, templateName, "ADD", templateSeries], (template, series) =>
    changing({ kind: "extend-template", template, series }),
  ),
  rule([`DROP ${TEMPLATE}`, templateName], (template) =>
    changing({ kind: "drop-template", template }),
  ),
  rule([`SET ${TEMPLATE}`, templateName, "TO", exactPath], (template, at) =>
    changing({ kind: "set-template", template, at }),
  ),
  rule([`UNSET ${TEMPLATE}`, templateName, "FROM", exactPath], (template, at) =>
    changing({ kind: "unset-template", template, at }),
  ),
  rule([`CREATE TIMESERIES USING|OF ${TEMPLATE} ON`, exactPath], (device) => ({
    kind: "activate-template",
    device,
  })),
  ...["DEACTIVATE", "DELETE TIMESERIES OF"].map((words) =>
    rule(
      [
        `${words} ${TEMPLATE}`,
        optional(when((peek) => peek(2) === "FROM", templateName)),
        "FROM",
        list(pattern),
      ],
      (template, patterns): Statement => ({ kind: "deactivate-template", template, patterns }),
    ),
  ),
  rule(["SHOW DEVICE|SCHEMA TEMPLATES"], () => ({ kind: "show-templates" })),
  rule([`SHOW NODES IN ${TEMPLATE}`, templateName], (template) => ({
    kind: "show-template-series",
    template,
  })),
  rule([`SHOW PATHS SET ${TEMPLATE}`, templateName], (template) => ({
    kind: "show-template-paths",
    template,
  })),
  rule(
    ["SHOW PATHS", optionalPattern, `USING ${TEMPLATE}`, templateName],
    (matching, template) => ({
      kind: "show-template-devices",
      template,
      pattern: matching,
    }),
  ),
];
