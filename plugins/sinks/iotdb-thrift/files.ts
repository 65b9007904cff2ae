import { damagedReply } from "../../../formats/thrift/binary.ts";
import {
  filePieceRequest,
  receivedLength,
  sealRequest,
} from "../../../formats/thrift/pipe-requests.ts";
import type { Receiver } from "./receiver.ts";
import { CODE, expectSuccess } from "./status.ts";

/** A sound receiver asks once at most. */
const RESUMPTIONS_MAX = 3;

export async function sendFile(
  receiver: Receiver,
  database: string,
  bytes: Uint8Array,
): Promise<void> {
  // The receiver makes a path of the name, and expects its own pattern.
  const name = `${Date.now()}-1-0-0.tsfile`;
  for (let offset = 0, resumptions = 0; offset < bytes.length; ) {
    const piece = bytes.subarray(offset, offset + receiver.requestBytes);
    const { status, body } = await receiver.transfer(filePieceRequest(name, offset, piece));
    if (status.code === CODE.resumeFile && resumptions++ < RESUMPTIONS_MAX) {
      offset = receivedLength(body);
      if (offset > bytes.length) damagedReply("resumes a file past its end");
    } else {
      expectSuccess(status, "a piece of a file");
      offset += piece.length;
    }
  }
  const into = receiver.identity.dialect === "table" ? database : null;
  expectSuccess((await receiver.transfer(sealRequest(name, bytes.length, into))).status, "a file");
}
