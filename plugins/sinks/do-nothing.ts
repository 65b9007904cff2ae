import type { SinkFactory } from "./sink.ts";

export const doNothingSink: SinkFactory = {
  identifier: "do-nothing-sink",
  aliases: ["do-nothing-connector"],
  configure: () => ({
    takesFiles: false,
    open: () => ({ send: async () => {}, close: async () => {} }),
  }),
};
