import type { Effort, Measurement, Section } from "../section.ts";
import { writeRates } from "../support/contender.ts";
import { withHeadrace } from "../support/headrace.ts";
import { jsonTablets } from "../support/sensors.ts";

const GROUPS = 50;

function writeBeside(groups: number, effort: Effort): Promise<Measurement> {
  return withHeadrace(async (headrace) => {
    const source = jsonTablets();
    await headrace.write(source(0));
    for (let group = 0; group < groups; group++) {
      // It has read once and gone away, which costs more than never having come.
      await headrace.poll(await headrace.subscribe(`idle${group}`, "incremental"), 1);
    }
    return {
      name: `Headrace, ${groups} groups`,
      samples: await writeRates(headrace, source, effort),
    };
  });
}

export const idleGroups: Section = {
  name: "idle-groups",
  summary: `JSON tablets in, while ${GROUPS} groups are subscribed and not reading`,
  async run(effort) {
    const against = await writeBeside(0, effort);
    const ours = await writeBeside(GROUPS, effort);
    const name = "writing beside idle groups";
    return [{ name, unit: "M points/s", ours, against, target: { atLeast: 0.8 } }];
  },
};
