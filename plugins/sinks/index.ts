import { createRegistry } from "../registry.ts";
import { doNothingSink } from "./do-nothing.ts";
import { headraceSink } from "./headrace.ts";
import { httpSink } from "./http.ts";
import { iotdbThriftSink } from "./iotdb-thrift/index.ts";
import { r2Sink } from "./r2/index.ts";
import type { SinkFactory } from "./sink.ts";
import { writeBackSink } from "./write-back.ts";

export const SINKS = createRegistry<SinkFactory>("sink", [
  doNothingSink,
  headraceSink,
  httpSink,
  iotdbThriftSink,
  r2Sink,
  writeBackSink,
]);
