import { createRegistry } from "../registry.ts";
import { doNothingSink } from "./do-nothing.ts";
import type { SinkFactory } from "./sink.ts";

export const SINKS = createRegistry<SinkFactory>("sink", [doNothingSink]);
