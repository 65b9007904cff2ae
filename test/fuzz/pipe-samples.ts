/** Requests that IoTDB 2.0.12 wrote, and how each is read up to what the deployment checks. */
import { readFileSync } from "node:fs";
import { checkTablet } from "../../formats/tablet/check.ts";
import { readConfigPlan } from "../../formats/thrift/pipe/config-plans.ts";
import { readConfigSnapshot } from "../../formats/thrift/pipe/config-snapshot.ts";
import {
  readCompressed,
  readHandshake,
  readPiece,
  readSeal,
  readSlice,
  TYPE,
} from "../../formats/thrift/pipe/envelope.ts";
import { INSERT_TYPES, readInserts } from "../../formats/thrift/pipe/inserts.ts";
import { Mods, readMods } from "../../formats/thrift/pipe/mods.ts";
import { readPlan } from "../../formats/thrift/pipe/plans.ts";
import { readSeriesSnapshot } from "../../formats/thrift/pipe/series-snapshot.ts";
import { STEP, type Step } from "../../formats/thrift/pipe/steps.ts";
import { commitReply } from "../../formats/thrift/subscription/replies.ts";
import { REQUEST, readConsumerRequest } from "../../formats/thrift/subscription/requests.ts";
import type { Random } from "../unit/tsfile/samples.ts";
import { mutateBytes, pick } from "./mutate.ts";

/** A request whose parts are its body and, for a seal, its files. */
interface Sample {
  readonly type: number;
  readonly parts: readonly Uint8Array[];
}

const RECORDED: Sample[] = JSON.parse(
  readFileSync(new URL("../vectors/iotdb-pipe.json", import.meta.url), "utf8"),
).map(({ type, parts }) => ({
  type,
  parts: parts.map((part: string) => Buffer.from(part, "base64")),
}));

/** Real slices are too large to keep. */
const SLICE = Buffer.from(
  "00000007 000d 00000004 00000002 abcd 00000000 00000002".replaceAll(" ", ""),
  "hex",
);
RECORDED.push({ type: TYPE.slice, parts: [SLICE] });

function check(steps: Iterable<Step>): void {
  for (const step of steps) STEP.safeParse(step);
}

function read({ type, parts: [body, ...files] }: Sample): unknown {
  if (INSERT_TYPES.includes(type)) return readInserts({ type, body }).tablets.map(checkTablet);
  switch (type) {
    case TYPE.plan:
      return check(readPlan(body));
    case TYPE.configPlan:
      return check(readConfigPlan(body));
    case TYPE.configSnapshotSeal:
      return check(readConfigSnapshot(files, readSeal({ type, body }).parameters));
    case TYPE.seriesSnapshotSeal: {
      const [tree, tags = new Uint8Array(0), attributes = new Uint8Array(0)] = files;
      const labels = (offset: number, length: number) => tags.subarray(offset, offset + length);
      return check(
        readSeriesSnapshot({ tree, labels, attributes }, readSeal({ type, body }).parameters),
      );
    }
    case TYPE.filesSeal:
      return [readSeal({ type, body }), new Mods(readMods("a.mods2", files[0]))];
    case TYPE.compressed:
      return readCompressed(body).expand();
    case TYPE.slice:
      return readSlice(body);
    default:
      return type === TYPE.handshake ? readHandshake(body) : readPiece(body);
  }
}

const damaged = (samples: readonly Sample[]) => (random: Random) => {
  const { type, parts } = pick(random, samples);
  const at = random(parts.length);
  return { type, parts: parts.with(at, mutateBytes(random, parts[at])) };
};

const KINDS = {
  writes: INSERT_TYPES,
  plans: [TYPE.plan],
  "plans of a ConfigNode": [TYPE.configPlan],
  "snapshots of series": [TYPE.seriesSnapshotSeal],
  "snapshots of a ConfigNode": [TYPE.configSnapshotSeal],
  deletions: [TYPE.filesSeal],
  envelopes: [TYPE.compressed, TYPE.slice, TYPE.handshake, TYPE.filePiece],
};

const contexts = [null, "id"].map((id) =>
  commitReply([{ topic: "t", group: "g", connection: 1, number: 2, id }]),
);
const POLL = Buffer.from(`000000000001060000000174${"00".repeat(20)}`, "hex");
const CONSUMERS: Sample[] = [
  ...contexts.map((body) => ({ type: REQUEST.commit, parts: [body] })),
  ...contexts.map((body) => ({
    type: REQUEST.poll,
    parts: [Buffer.concat([Uint8Array.of(0, 1), body.subarray(4), new Uint8Array(24)])],
  })),
  { type: REQUEST.poll, parts: [POLL] },
  { type: REQUEST.subscribe, parts: [POLL.subarray(2)] },
];

export const PIPE_TARGETS = [
  ...Object.entries(KINDS).map(([name, types]: [string, readonly number[]]) => ({
    name: `an IoTDB pipe's ${name}`,
    make: damaged(RECORDED.filter(({ type }) => types.includes(type))),
    parse: read,
  })),
  {
    name: "a Java consumer's requests",
    make: damaged(CONSUMERS),
    parse: ({ type, parts }: Sample) => readConsumerRequest(type, parts[0]),
  },
];
