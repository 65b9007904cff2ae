import type { Section } from "../section.ts";
import { BARE, withBare } from "../support/bare.ts";
import type { Contender } from "../support/contender.ts";
import { withHeadrace } from "../support/headrace.ts";
import { inRounds, stepsPerSecond } from "../support/measure.ts";
import { jsonTablets } from "../support/sensors.ts";

export const ROW_WRITERS = 64;

export const rows: Section = {
  name: "rows",
  summary: `one row a request, from ${ROW_WRITERS} writers`,
  async run(effort) {
    const measure = (contender: Contender): Promise<number[]> => {
      const source = jsonTablets(1);
      const write = (writer: number): Promise<void> => contender.write(source(writer));
      return inRounds(effort, (ms) =>
        stepsPerSecond(ROW_WRITERS, (_, elapsed) => elapsed < ms, write),
      );
    };
    const against = { name: BARE, samples: await withBare(measure) };
    const ours = { name: "Headrace", samples: await withHeadrace(measure) };
    return [{ name: "single rows in", unit: "requests/s", ours, against, target: { atLeast: 2 } }];
  },
};
