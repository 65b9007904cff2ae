/** IoTDB's port: reads a call, has its handler answer, and writes the reply before it reads on. */

import { HeadraceError, quoted } from "../../../core/errors.ts";
import { INSERT_CELLS_MAX, MIB, THRIFT_FRAME_BYTES_MAX } from "../../../core/limits.ts";
import {
  EXCEPTION_TYPE,
  encodeException,
  encodeRefusal,
  encodeResult,
  statusOfError,
} from "../../../formats/thrift/replies.ts";
import type { Type } from "../../../formats/thrift/schema.ts";
import { isMethod, METHODS } from "../../../formats/thrift/service.ts";
import { KIND, MessageReader } from "../../../formats/thrift/wire.ts";
import type { Deployment } from "../deployment.ts";
import type { Protocol } from "../listener.ts";
import { pipeCalls } from "../pipe/calls.ts";
import { subscriptionCalls } from "../subscription/calls.ts";
import {
  Connection,
  type Handlers,
  notLoggedIn,
  type Patience,
  type Service,
} from "./connection.ts";
import { FrameRoom, FrameSocket, SMALL_FRAME_BYTES } from "./frames.ts";
import { insertCalls } from "./inserts.ts";
import { queryCalls } from "./queries.ts";
import { schemaCalls } from "./schema.ts";
import { sessionCalls } from "./sessions.ts";
import { Writes } from "./writes.ts";

const SERVICES: readonly Service[] = [sessionCalls, schemaCalls, queryCalls, subscriptionCalls];

/** A record has a name and a value for each cell. */
const VALUES_MAX = 3 * INSERT_CELLS_MAX;
/** Holds the name of any method. */
const ENVELOPE_BYTES = 64;
/** How long a refused client may take to name its call. */
const NAMING_MS_MAX = 500;

/** Null for bytes that are no Thrift call, to which there is no way to reply. */
function open(frame: Uint8Array | null): MessageReader | null {
  try {
    const reader = frame && new MessageReader(frame, VALUES_MAX);
    return reader?.envelope.kind === KIND.call ? reader : null;
  } catch {
    return null;
  }
}

async function answer(reader: MessageReader, handlers: Handlers): Promise<Uint8Array> {
  const { envelope } = reader;
  const { method } = envelope;
  if (!isMethod(method)) {
    return encodeException(
      envelope,
      EXCEPTION_TYPE.unknownMethod,
      `Invalid method name: ${quoted(method)}`,
    );
  }
  let args: unknown;
  try {
    args = reader.body(METHODS[method].args as Type);
  } catch (error) {
    return encodeException(
      envelope,
      EXCEPTION_TYPE.protocol,
      `The call ${method} ${(error as Error).message}.`,
    );
  }
  const handle = handlers[method] as ((args: unknown) => unknown) | undefined;
  if (!handle)
    return encodeRefusal(envelope, method, {
      code: 300,
      message: `Headrace does not support ${method}.`,
    });
  try {
    return encodeResult(envelope, method, await handle(args));
  } catch (error) {
    if (!(error instanceof HeadraceError)) console.error(`The call ${method} failed:`, error);
    return encodeRefusal(envelope, method, statusOfError(error));
  }
}

/** Answers from the first bytes, and passes over the rest. Gives whether the connection can go on. */
async function refuseSize(frames: FrameSocket, length: number, isKnown: boolean): Promise<boolean> {
  const envelope = open(await frames.read(ENVELOPE_BYTES, NAMING_MS_MAX))?.envelope;
  if (!envelope || !isMethod(envelope.method)) return false;
  const error = isKnown
    ? new HeadraceError(
        "TOO_LARGE",
        `The call has ${length} bytes, and one may have ${THRIFT_FRAME_BYTES_MAX / MIB} MiB. Send fewer rows at once.`,
      )
    : notLoggedIn();
  await frames.write(encodeRefusal(envelope, envelope.method, statusOfError(error)));
  return frames.skip(length - ENVELOPE_BYTES);
}

export function thriftProtocol(deployment: Deployment, patience: Patience): Protocol {
  const sessions = new Set<Connection>();
  const room = new FrameRoom();
  const services = [...SERVICES, insertCalls(new Writes(deployment)), pipeCalls()];
  return async (peer) => {
    const frames = new FrameSocket(peer.socket, patience.stallMs);
    const connection = new Connection(peer, patience, sessions);
    const handlers: Handlers = Object.assign({}, ...services.map((service) => service(connection)));
    for (
      let length = await frames.nextLength();
      length !== null;
      length = await frames.nextLength()
    ) {
      const size = length;
      if (size > (peer.isKnown ? THRIFT_FRAME_BYTES_MAX : SMALL_FRAME_BYTES)) {
        if (await refuseSize(frames, size, peer.isKnown)) continue;
        break;
      }
      const reply = await room.hold(size, async () => {
        const reader = open(await frames.read(size));
        return reader && answer(reader, handlers);
      });
      if (!reply) break;
      await frames.write(reply);
    }
    peer.socket.destroy();
  };
}
