/** One connection of a pipe, once it has shaken hands: its calls to the deployment. */
import { HeadraceError } from "../../../core/errors.ts";
import { MIB, PIPE_PATIENCE_MS, WRITE_COLUMNS_MAX } from "../../../core/limits.ts";
import type { TabletFrame } from "../../../core/log-entry.ts";
import { stampOfPart } from "../../../core/replication/file-order.ts";
import type { Stamp } from "../../../core/stamp.ts";
import type { Tablet } from "../../../core/tablet.ts";
import { BINARY_TYPE } from "../../../formats/message.ts";
import { joinFrames, splitToFrames } from "../../../formats/tablet/binary.ts";
import { checkTablet } from "../../../formats/tablet/check.ts";
import type { Pairs } from "../../../formats/thrift/pipe/reader.ts";
import { STEPS_MAX, type Step } from "../../../formats/thrift/pipe/steps.ts";
import type { Api } from "../deployment.ts";
import { outlast } from "../outlast.ts";

/** Well within what one request may have, and what a flush takes. */
const PART_BYTES = 4 * MIB;
const PART_COLUMNS = WRITE_COLUMNS_MAX / 10;
const STEP_CHARACTERS = MIB;

/** The deployment's refusals, which it has listed already. */
const LISTED = new WeakSet<HeadraceError>();

async function* partsOf(
  tablets: Iterable<Tablet> | AsyncIterable<Tablet>,
): AsyncGenerator<Uint8Array> {
  let frames: TabletFrame[] = [];
  let [bytes, columns] = [0, 0];
  for await (const tablet of tablets) {
    if (tablet.timestamps.length === 0) continue;
    for (const frame of splitToFrames(checkTablet(tablet), PART_BYTES)) {
      bytes += frame.bytes.length;
      columns += 1 + frame.header.columns.length;
      if (frames.push(frame) && bytes < PART_BYTES && columns < PART_COLUMNS) continue;
      yield joinFrames(frames);
      [frames, bytes, columns] = [[], 0, 0];
    }
  }
  if (frames.length > 0) yield joinFrames(frames);
}

export class Link {
  readonly #api: Api;
  readonly #query: Pairs;
  readonly #conversion: string;
  readonly #closed: AbortSignal;

  constructor(api: Api, handshake: Partial<Pairs>, closed: AbortSignal) {
    const isOff = (key: string): boolean => handshake[key]?.toLowerCase() === "false";
    this.#api = api;
    this.#query = {
      sender: handshake.clusterID ?? "",
      marked: String(!isOff("markAsPipeRequest")),
    };
    this.#conversion = isOff("convertOnTypeMismatch") ? "none" : "any";
    this.#closed = closed;
  }

  /** It is tried only once, since the sender waits only briefly for a handshake. */
  async connect(precision: string, sendsData: boolean): Promise<void> {
    await this.#post("connect", { precision, sendsData });
  }

  async hangUp(): Promise<void> {
    await this.#post("hang-up", undefined);
  }

  async stampFile(name: string): Promise<Stamp> {
    return (await this.#patiently(() => this.#post<{ stamp: Stamp }>("file", { name }))).stamp;
  }

  /** `stamp` is a file's. Each part of it is read while the one before is being stored. */
  async write(tablets: Iterable<Tablet> | AsyncIterable<Tablet>, stamp?: Stamp): Promise<void> {
    let storing: Promise<unknown> = Promise.resolve();
    let part = 0;
    try {
      for await (const body of partsOf(tablets)) {
        await storing;
        const [clock, node] = stamp ? stampOfPart(stamp, part++) : [];
        const query = {
          conversion: this.#conversion,
          ...(stamp && { clock: `${clock}`, node: `${node}` }),
        };
        storing = this.#patiently(() => this.#post("tablets", body, query));
        storing.catch(() => {});
      }
    } finally {
      await storing;
    }
  }

  async apply(all: Iterable<Step>): Promise<void> {
    let steps: Step[] = [];
    let characters = 0;
    const send = (): Promise<unknown> => this.#patiently(() => this.#post("steps", { steps }));
    for (const step of all) {
      characters += JSON.stringify(step).length;
      if (steps.push(step) < STEPS_MAX && characters < STEP_CHARACTERS) continue;
      await send();
      [steps, characters] = [[], 0];
    }
    if (steps.length > 0) await send();
  }

  /** Has the deployment list what the gateway has refused by itself. */
  async list(error: HeadraceError): Promise<void> {
    if (!error.retryable && !LISTED.has(error)) await this.#api.noteRefusal("pipeTransfer", error);
  }

  async #post<T>(route: string, body: unknown, more?: Pairs): Promise<T> {
    const path = `/v1/inbound/${route}?${new URLSearchParams({ ...this.#query, ...more })}`;
    const headers = {
      "content-type": body instanceof Uint8Array ? BINARY_TYPE : "application/json",
    };
    try {
      return await this.#api.json<T>({ method: "POST", path, body, headers });
    } catch (error) {
      if (error instanceof HeadraceError) LISTED.add(error);
      throw error;
    }
  }

  /** IoTDB would send a refused request again after later ones. While it is held here, order holds. */
  async #patiently<T>(call: () => Promise<T>): Promise<T> {
    this.#closed.throwIfAborted();
    return outlast(call, {
      mayPass: ({ retryable, code }) => retryable || code === "INTERNAL",
      waitMs: PIPE_PATIENCE_MS,
      signal: this.#closed,
    });
  }
}
