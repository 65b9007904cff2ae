import { fitRows } from "../../../core/storage/rows.ts";
import { sliceRows, type Tablet } from "../../../core/tablet.ts";
import { tabletsRequest } from "../../../formats/thrift/pipe-requests.ts";
import { serializeTablet } from "../../../formats/thrift/tablet.ts";
import type { Receiver } from "./receiver.ts";
import { settle } from "./settle.ts";
import { expectSuccess } from "./status.ts";

function* serialized(tablets: readonly Tablet[], maxBytes: number): Generator<Uint8Array> {
  for (const tablet of tablets) {
    for (let start = 0; start < tablet.timestamps.length; ) {
      const end = start + Math.max(1, fitRows(tablet, start, maxBytes).count);
      yield serializeTablet(sliceRows(tablet, start, end));
      start = end;
    }
  }
}

export async function sendTablets(receiver: Receiver, tablets: readonly Tablet[]): Promise<void> {
  for (const body of serialized(settle(tablets), receiver.requestBytes)) {
    expectSuccess((await receiver.transfer(tabletsRequest([body]))).status, "tablets");
  }
}
