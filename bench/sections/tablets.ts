import type { Section } from "../section.ts";
import { BARE, withBare } from "../support/bare.ts";
import { writeRates } from "../support/contender.ts";
import { withHeadrace } from "../support/headrace.ts";
import { binaryTablets, jsonTablets } from "../support/sensors.ts";

export const tablets: Section = {
  name: "tablets",
  summary: "tablets of 1,000 rows and 10 doubles, sustained through flushes",
  async run(effort) {
    const bare = await withBare((it) => writeRates(it, jsonTablets(), effort));
    const json = await withHeadrace((it) => writeRates(it, jsonTablets(), effort));
    const binary = await withHeadrace((it) => writeRates(it, binaryTablets(), effort));
    const shared = { unit: "M points/s", against: { name: `${BARE}, JSON`, samples: bare } };
    return [
      {
        ...shared,
        name: "JSON tablets in",
        ours: { name: "Headrace, JSON", samples: json },
        target: { atLeast: 0.7 },
      },
      {
        ...shared,
        name: "binary tablets in",
        ours: { name: "Headrace, binary", samples: binary },
        target: { atLeast: 1.5 },
      },
    ];
  },
};
