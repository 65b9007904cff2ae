import type { Comparison, Section } from "../section.ts";
import { drain } from "../support/consume.ts";
import { TABLET_WRITERS, writeWhile } from "../support/contender.ts";
import { withHeadrace } from "../support/headrace.ts";
import { inRounds } from "../support/measure.ts";
import { jsonTablets } from "../support/sensors.ts";

/** Past the hot budget, so that part of the log is read from R2. */
const BACKLOG_TABLETS = 3400;
const QUICK_BACKLOG_TABLETS = 300;
const ROUNDS = 3;

export const catchUp: Section = {
  name: "catch-up",
  summary: "a group reads and commits a backlog, beside the rate at which it was written",
  run: (given) =>
    withHeadrace(async (headrace) => {
      const effort = { ...given, rounds: ROUNDS };
      const tabletsPerRound =
        (effort.quick ? QUICK_BACKLOG_TABLETS : BACKLOG_TABLETS) / (ROUNDS + 1);
      const source = jsonTablets();
      const behind: string[] = [];
      await inRounds(effort, async () =>
        behind.push(await headrace.subscribe(`log${behind.length}`, "incremental")),
      );
      const written = await inRounds(effort, async () => {
        const goesOn = (started: number): boolean => started < tabletsPerRound;
        return (await writeWhile(headrace, source, TABLET_WRITERS, goesOn)) / 1e6;
      });
      await headrace.sql("FLUSH");
      let groups = 0;
      const fromLog = await inRounds(effort, () => drain(headrace, behind[groups++]));
      const fromFiles = await inRounds(effort, async () =>
        drain(headrace, await headrace.subscribe(`files${groups++}`, "live")),
      );
      const from = (place: string, samples: number[]): Comparison => ({
        name: `catching up from ${place}`,
        unit: "M points/s",
        ours: { name: "Headrace, poll and commit", samples },
        against: { name: "Headrace, JSON tablets in", samples: written },
        target: { atLeast: 2 },
      });
      return [from("the log", fromLog), from("files", fromFiles)];
    }),
};
