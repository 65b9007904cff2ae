/** Verdicts as text: agreement by family, with the shortest statements that disagree. */
import type { Case } from "./case.ts";
import type { Verdict } from "./trial.ts";

/** One line of text for each statement that disagrees at some stage, the shortest first. */
export function disagreements(verdicts: Verdict[]): string[] {
  const failures = new Map<Case, Verdict[]>();
  for (const verdict of verdicts) {
    if (verdict.difference !== null)
      failures.set(verdict.item, [...(failures.get(verdict.item) ?? []), verdict]);
  }
  return [...failures]
    .sort(([a], [b]) => a.sql.length - b.sql.length)
    .map(([{ sql, database, zone, isJudgedByDuckdb }, found]) => {
      const setting = [
        database,
        zone,
        isJudgedByDuckdb && "by DuckDB",
        found.map(({ stage }) => stage).join("+"),
      ].filter(Boolean);
      return `${sql}\n      [${setting.join(" ")}] ${found[0].difference}`;
    });
}

function summary(name: string, verdicts: Verdict[]): string {
  const count = (chosen: Verdict[]): number => new Set(chosen.map(({ item }) => item)).size;
  const agreeing = (chosen: Verdict[]): string => {
    const failing = count(chosen.filter(({ difference }) => difference !== null));
    return `${count(chosen) - failing}/${count(chosen)}`;
  };
  const refused = verdicts.filter(({ isAnswered }) => !isAnswered);
  const answered = agreeing(verdicts.filter(({ isAnswered }) => isAnswered));
  return `${name}: ${answered} answers agree${refused.length > 0 ? `, ${agreeing(refused)} refusals` : ""}`;
}

export function report(verdicts: Verdict[], shownPerFamily: number): string {
  const families = [...new Set(verdicts.map(({ item }) => item.family))];
  const lines = families.flatMap((family) => {
    const own = verdicts.filter(({ item }) => item.family === family);
    return [
      summary(family, own),
      ...disagreements(own)
        .slice(0, shownPerFamily)
        .map((it) => `  ${it}`),
    ];
  });
  return [...lines, summary("all", verdicts)].join("\n");
}
