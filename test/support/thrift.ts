/** A bare client of the Thrift port, which can also misbehave. */
import { once } from "node:events";
import { connect, type Socket } from "node:net";
import { PieceReader } from "../../cli/gateway/piece-reader.ts";
import { decodeReply, encodeCall, type Login, openSession } from "../../formats/thrift/calls.ts";
import type { Args, Method, Request, Result } from "../../formats/thrift/service.ts";

const ROOT: Login = { user: "root", password: "root" };

export function frameOf<M extends Method>(method: M, args: Args<M>): Uint8Array {
  return encodeCall({ method, args, read: () => null }, 1);
}

export class ThriftClient {
  readonly socket: Socket;
  readonly closed: Promise<void>;
  readonly #reader: PieceReader;

  constructor(socket: Socket) {
    this.socket = socket.on("error", () => {}).setNoDelay();
    this.closed = new Promise((resolve) => socket.once("close", () => resolve()));
    this.#reader = new PieceReader(socket);
  }

  static async connect(port: number, localAddress?: string): Promise<ThriftClient> {
    const client = new ThriftClient(connect({ port, host: "127.0.0.1", localAddress }));
    await once(client.socket, "connect");
    return client;
  }

  /** Gives the status code. */
  async logIn(login = ROOT, dialect: "tree" | "table" = "tree"): Promise<number> {
    return (await this.call("openSession", openSession(login, dialect).args)).status.code;
  }

  /** The next frame without its length, or null once the server has hung up. */
  async frame(): Promise<Buffer | null> {
    const head = await this.#reader.read(4);
    return head && this.#reader.read(head.readUInt32BE(0));
  }

  async reply<M extends Method>(method: M): Promise<Result<M>> {
    const frame = await this.frame();
    if (!frame) throw new Error("The server hung up.");
    return decodeReply({ method, args: {} as Args<M>, read: (result) => result }, 1, frame);
  }

  call<M extends Method>(method: M, args: Args<M>): Promise<Result<M>> {
    this.socket.write(frameOf(method, args));
    return this.reply(method);
  }

  /** For the methods whose one argument is a request. */
  ask<M extends Method>(method: M, request: Omit<Request<M>, "sessionId">): Promise<Result<M>> {
    return this.call(method, { req: { sessionId: 1n, ...request } } as unknown as Args<M>);
  }

  sql(statement: string, statementId = 1n): Promise<Result<"executeStatementV2">> {
    return this.ask("executeStatementV2", { statement, statementId });
  }
}
