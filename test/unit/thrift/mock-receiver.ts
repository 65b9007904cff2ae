/** A scripted DataNode on a loopback port. It shares no code with the sink that it checks. */
import { once } from "node:events";
import { type AddressInfo, createServer, type Socket } from "node:net";

export interface Seen {
  /** A pipe request's name, or the method. */
  kind: "handshake" | "tablets" | "piece" | "seal" | "compressed" | "sql" | "session";
  body: Buffer;
  /** Of SQL the statement, and otherwise the body as Latin-1. */
  text: string;
}

export interface MockStatus {
  code: number;
  message?: string;
  parts?: MockStatus[];
}

/** Nothing means success. Bytes go out as they are. */
export type Answer =
  | undefined
  | "hang-up"
  | "silence"
  | Buffer
  | (MockStatus & { body?: Buffer; columns?: Record<string, string[]>; types?: string[] });

const KINDS = { 51: "handshake", 13: "tablets", 8: "piece", 9: "seal", 300: "compressed" };

export function i32(value: number): Buffer {
  const bytes = Buffer.alloc(4);
  bytes.writeInt32BE(value);
  return bytes;
}

export const i64 = (value: number) => Buffer.concat([i32(0), i32(value)]);
const sized = (value) => Buffer.concat([i32(Buffer.byteLength(value)), Buffer.from(value)]);
export const field = (type: number, id: number, ...value: Buffer[]) =>
  Buffer.concat([Buffer.of(type, id >> 8, id), ...value]);
export const struct = (...fields: Buffer[]) => Buffer.concat([...fields, Buffer.of(0)]);
const list = (type, items) => Buffer.concat([Buffer.of(type), i32(items.length), ...items]);

function status({ code, message = "", parts = [] }: MockStatus): Buffer {
  return struct(
    field(8, 1, i32(code)),
    field(11, 2, sized(message)),
    field(15, 3, list(12, parts.map(status))),
  );
}

/** Without the frame's length. */
export function message(method: string, sequence: number, result: Buffer, kind = 2): Buffer {
  return Buffer.concat([Buffer.of(0x80, 1, 0, kind), sized(method), i32(sequence), result]);
}

export function resultOf(method: string, answer: Extract<Answer, MockStatus>): Buffer {
  if (method === "requestStatementId") return struct(field(10, 0, i64(7)));
  const columns = Object.entries(answer.columns ?? {});
  const buffers = columns.map(([, values]) => sized(Buffer.concat(values.map(sized))));
  const rest = {
    pipeTransfer: [field(11, 2, sized(answer.body ?? ""))],
    openSession: [field(8, 2, i32(2)), field(10, 3, i64(5))],
    executeStatement: [
      field(15, 3, list(11, Object.keys(answer.columns ?? {}).map(sized))),
      field(15, 6, list(11, (answer.types ?? []).map(sized))),
      field(
        12,
        7,
        struct(
          field(11, 1, sized("")),
          field(15, 2, list(11, buffers)),
          field(15, 3, list(11, [])),
        ),
      ),
    ],
  }[method];
  return struct(field(12, 0, struct(field(12, 1, status(answer)), ...rest)));
}

function parse(method: string, rest: Buffer): Seen {
  const sizedAt = (at) => rest.subarray(at + 4, at + 4 + rest.readInt32BE(at));
  if (method === "executeStatement") return { kind: "sql", body: rest, text: String(sizedAt(17)) };
  if (method !== "pipeTransfer") return { kind: "session", body: rest, text: String(rest) };
  const body = sizedAt(15);
  return { kind: KINDS[rest.readInt16BE(10)], body, text: body.toString("latin1") };
}

export async function startMockReceiver(script: (seen: Seen) => Answer = () => undefined) {
  const sockets = new Set<Socket>();
  const seen: Seen[] = [];

  function respond(socket: Socket, frame: Buffer): void {
    const end = 8 + frame.readInt32BE(4);
    const method = String(frame.subarray(8, end));
    const request = parse(method, frame.subarray(end + 4));
    seen.push(request);
    const answer = mock.script(request) ?? { code: 200 };
    if (answer === "hang-up") socket.destroy();
    else if (Buffer.isBuffer(answer)) socket.write(answer);
    else if (answer !== "silence") {
      socket.write(sized(message(method, frame.readInt32BE(end), resultOf(method, answer))));
    }
  }

  const server = createServer((socket) => {
    let held = Buffer.alloc(0);
    sockets.add(socket);
    socket.on("error", () => {}).on("close", () => sockets.delete(socket));
    socket.on("data", (chunk) => {
      held = Buffer.concat([held, chunk]);
      while (held.length >= 4 && held.length >= 4 + held.readUInt32BE(0)) {
        const end = 4 + held.readUInt32BE(0);
        respond(socket, held.subarray(4, end));
        held = held.subarray(end);
      }
    });
  }).listen(0, "127.0.0.1");
  await once(server, "listening");

  const mock = {
    url: `127.0.0.1:${(server.address() as AddressInfo).port}`,
    script,
    sockets,
    of: (kind: Seen["kind"]) => seen.filter((one) => one.kind === kind),
    sql: () => mock.of("sql").map(({ text }) => text),
    dropConnections() {
      for (const socket of sockets) socket.destroy();
    },
    async stop() {
      mock.dropConnections();
      await new Promise((resolve) => server.close(resolve));
    },
  };
  return mock;
}
