import { createRegistry } from "../registry.ts";
import { doNothingSink } from "./do-nothing.ts";
import { headraceSink } from "./headrace.ts";
import { httpSink } from "./http.ts";
import type { SinkFactory } from "./sink.ts";
import { writeBackSink } from "./write-back.ts";

export const SINKS = createRegistry<SinkFactory>("sink", [
  doNothingSink,
  headraceSink,
  httpSink,
  writeBackSink,
]);
