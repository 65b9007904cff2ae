import type { ProcessorFactory } from "./processor.ts";

export const doNothingProcessor: ProcessorFactory = {
  identifier: "do-nothing-processor",
  configure: () => null,
};
