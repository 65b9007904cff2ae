/** A statement that runs at the deployment. Its rows are taken only as the client asks for them. */
import { Readable } from "node:stream";
import { headersOf } from "../../../clients/typescript/producer.ts";
import { fail } from "../../../core/errors.ts";
import { MIB, QUERY_MS_MAX } from "../../../core/limits.ts";
import { type ResultSet, streamResult } from "../../../core/result.ts";
import { rowsIn } from "../../../formats/thrift/blocks.ts";
import {
  BLOCKS_TYPE,
  RECORD,
  RECORD_HEAD_BYTES,
  type ResultEnd,
  type ResultFailure,
  type ResultHead,
  resultRecords,
} from "../../../formats/thrift/result-stream.ts";
import { unreachable } from "../deployment.ts";
import { PieceReader } from "../piece-reader.ts";
import type { Connection } from "./connection.ts";

const DEFAULT_FETCH_ROWS = 5000;
/** With the block that passes it, a page is within the 16 MB that Thrift's libraries take by default. */
const PAGE_BYTES = 4 * MIB;

export interface StatementOptions {
  readonly fetchSize?: number;
  /** In milliseconds. Clients send 0 or less for none. */
  readonly timeout?: bigint;
  readonly parameters?: readonly unknown[];
}

export class OpenResult {
  head: ResultHead = { columns: null, hasTime: false };
  /** Set once there are no more rows. */
  end: ResultEnd | null = null;
  readonly #stream: Readable;
  readonly #reader: PieceReader;
  /** Read ahead, since a page must say whether another follows. */
  #next: Uint8Array | null = null;

  constructor(stream: Readable) {
    this.#stream = stream;
    this.#reader = new PieceReader(stream);
  }

  /** Whole blocks, until they hold `fetchSize` rows. A failure closes the result. */
  async page(fetchSize = 0): Promise<Uint8Array[]> {
    const rowsMax = fetchSize > 0 ? fetchSize : DEFAULT_FETCH_ROWS;
    const blocks: Uint8Array[] = [];
    try {
      if (!this.end) this.#next ??= await this.#block();
      for (let [rows, bytes] = [0, 0]; this.#next && rows < rowsMax && bytes < PAGE_BYTES; ) {
        blocks.push(this.#next);
        rows += rowsIn(this.#next);
        bytes += this.#next.length;
        this.#next = await this.#block();
      }
      return blocks;
    } catch (error) {
      this.close();
      throw error;
    }
  }

  /** The deployment sees its connection close, and ends the query. */
  close(): void {
    this.#stream.destroy();
  }

  async #block(): Promise<Uint8Array | null> {
    const head = await this.#reader.read(RECORD_HEAD_BYTES);
    if (head && !(Object.values(RECORD) as number[]).includes(head[0])) {
      fail("NOT_SUPPORTED", "The deployment is of an older release than this gateway. Upgrade it.");
    }
    const payload = head && (await this.#reader.read(head.readUInt32BE(1)));
    if (!payload) throw unreachable("the result was cut off");
    if (head[0] === RECORD.block) return payload;
    if (head[0] === RECORD.filler) return this.#block();
    const value = JSON.parse(payload.toString());
    if (head[0] === RECORD.failure) {
      const { code, message, details } = value as ResultFailure;
      fail(code, message, details);
    }
    if (head[0] === RECORD.head) {
      this.head = value;
      return this.#block();
    }
    this.end = value;
    // Read to its end, the connection serves the next request.
    await this.#reader.hasMore();
    return null;
  }
}

/** A result and its first page. */
export type Started = [result: OpenResult, blocks: Uint8Array[]];

/** A repeat after an outage has the same sequence, so the statement takes effect once. */
export function startStatement(
  connection: Connection,
  sql: string,
  { fetchSize, timeout = 0n, parameters }: StatementOptions,
  dialect = connection.session.dialect,
): Promise<Started> {
  const headers = { accept: BLOCKS_TYPE, ...headersOf(connection.producer.next()) };
  const timeoutMs = timeout > 0n ? Math.min(Number(timeout), QUERY_MS_MAX) : undefined;
  return connection.ask(async ({ api, database, zone }) => {
    const body = { sql, dialect, database, timezone: zone, timeoutMs, parameters };
    const result = new OpenResult(
      await api.stream({
        method: "POST",
        path: "/v1/sql",
        body,
        headers,
        signal: connection.ended,
      }),
    );
    return [result, await result.page(fetchSize)];
  });
}

/** For what the gateway answers by itself. */
export async function startListing(listing: ResultSet): Promise<Started> {
  const records = Readable.from(
    resultRecords(streamResult(listing), () => ({})),
    { objectMode: false },
  );
  const result = new OpenResult(records);
  return [result, await result.page()];
}
