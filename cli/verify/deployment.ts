/** One end of a pipe that is a Headrace deployment. It digests its own data. */
import { randomUUID } from "node:crypto";
import type { Headrace } from "../../clients/typescript/index.ts";
import { fail } from "../../core/errors.ts";
import type { TabletFrame } from "../../core/log/entry.ts";
import { type Precision, storeRange, type TimeRange } from "../../core/time.ts";
import type { Side } from "../../core/verify/compare.ts";
import type { Coverage } from "../../core/verify/coverage.ts";
import { DIGEST_VERSION, type Digest } from "../../core/verify/digest.ts";
import { Ledger, type SeriesDigests, type SeriesName } from "../../core/verify/ledger.ts";
import { BATCH_TYPE, encodeBatch } from "../../formats/batch.ts";
import { readFrames } from "../../formats/tablet/binary.ts";

export interface Destination {
  readonly name: string;
  readonly digests: Side;
  /** As the pipe would, so that a pipe in the other direction does not bring them back. */
  send(frames: readonly TabletFrame[]): Promise<void>;
  close(): Promise<void>;
}

interface DigestPage {
  readonly version: number;
  readonly precision: Precision;
  readonly series: (Omit<SeriesDigests, "slices"> & { slices: [number, Digest][] })[];
}

const POSITION_DIGITS = 12;

/** For routes that only read. The client tries a POST again only when it has a key. */
export async function* pages<Page extends object>(
  client: Headrace,
  path: string,
  body: object = {},
): AsyncGenerator<Page> {
  let after: unknown = null;
  do {
    const options = { idempotencyKey: randomUUID() };
    const page = await client.request<Page & { next: unknown }>(
      "POST",
      path,
      { ...body, after },
      options,
    );
    yield page as Awaited<Page>;
    after = page.next;
  } while (after);
}

function scanOf({ config, names }: Coverage, range: TimeRange, only?: SeriesName): object {
  return { selection: { ...config.selection, range: storeRange(range) }, names, only };
}

export function digestsAt(client: Headrace, coverage: Coverage): Side {
  return async ({ range, parts, only }) => {
    const ledger = new Ledger();
    const body = { ...scanOf(coverage, range, only), parts };
    for await (const page of pages<DigestPage>(client, "/v1/verify/digests", body)) {
      if (page.version !== DIGEST_VERSION) {
        fail(
          "NOT_SUPPORTED",
          "The two ends and this command must be of one release. Upgrade them.",
        );
      }
      if (page.precision !== coverage.precision) {
        fail(
          "PRECISION_MISMATCH",
          `The source's time precision is ${coverage.precision} and the destination's is ${page.precision}, so their times cannot be compared.`,
        );
      }
      for (const { slices, ...series } of page.series) {
        const exact = slices.map(([at, it]): [number, Digest] => [
          at,
          { ...it, start: BigInt(it.start), end: BigInt(it.end) },
        ]);
        ledger.add({ ...series, slices: new Map(exact) });
      }
    }
    return ledger;
  };
}

export async function* framesAt(
  client: Headrace,
  coverage: Coverage,
  { device, column, ...range }: SeriesName & TimeRange,
): AsyncGenerator<TabletFrame[]> {
  const body = scanOf(coverage, range, { device, column });
  for await (const { tablets } of pages<{ tablets: string }>(client, "/v1/verify/rows", body)) {
    if (tablets !== "") yield readFrames(new Uint8Array(Buffer.from(tablets, "base64")));
  }
}

export function deploymentAt(
  client: Headrace,
  name: string,
  pipe: string,
  coverage: Coverage,
): Destination {
  const stream = `repair-${randomUUID()}`;
  const origin = [{ deployment: coverage.deploymentId, pipe }];
  let sent = 0;
  return {
    name,
    digests: digestsAt(client, coverage),
    async send(frames) {
      const position = String(++sent).padStart(POSITION_DIGITS, "0");
      const events = [{ type: "insert", position, origin, frames } as const];
      const body = encodeBatch({ precision: coverage.precision, stream, events });
      await client.request("POST", "/v1/replicate", body, {
        headers: { "content-type": BATCH_TYPE },
        idempotencyKey: stream + position,
      });
    },
    close: async () => {},
  };
}
