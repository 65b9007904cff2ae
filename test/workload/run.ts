/** What the actors of one run share. */
import type { Client, Reply, RequestOptions } from "../support/client.ts";
import { stringifyJson } from "../support/json.ts";
import type { History, Write } from "./history.ts";
import type { Plan } from "./plan.ts";
import type { Random } from "./random.ts";
import type { Stage } from "./stage.ts";

const FIRST_RETRY_MS = 100;

type Request = [
  method: string,
  path: string,
  body?: unknown,
  options?: RequestOptions & { client?: Client },
];

/** By the global timer, which a simulation replaces. */
export const sleep = (ms: number): Promise<void> => new Promise((wake) => setTimeout(wake, ms));

export class Run {
  readonly history: History = { changes: [], readers: [], stores: [], unrest: [], surprises: [] };
  readonly tally = new Map<string, number>();
  readonly stage: Stage;
  readonly plan: Plan;
  /** Writers, operators and faults go on while this holds. */
  isStorming = true;
  #serial = 0;
  readonly #unanswered = new Set<number>();

  constructor(stage: Stage, plan: Plan) {
    this.stage = stage;
    this.plan = plan;
  }

  /** Every write up to this number has been answered, or given up. */
  get answeredThrough(): number {
    return Math.min(this.#serial + 1, ...this.#unanswered) - 1;
  }

  calm(): void {
    this.isStorming = false;
  }

  /** Above the number of every write that has begun, and below that of every other. */
  serial(): number {
    return ++this.#serial;
  }

  /** Gives `send` the number of a new write, and records what comes of it. */
  async write(send: (value: number) => Promise<Omit<Write, "kind">>): Promise<void> {
    const value = this.serial();
    this.#unanswered.add(value);
    const write = await send(value);
    this.#unanswered.delete(value);
    this.history.changes.push({ kind: "write", ...write });
    this.count(`writes ${write.outcome}`);
  }

  count(what: string): void {
    this.tally.set(what, (this.tally.get(what) ?? 0) + 1);
  }

  /** For up to this many times the plan's pace. */
  pause(random: Random, paces: number): Promise<void> {
    return sleep(random.below(paces * this.plan.paceMs));
  }

  backOff(failures: number): Promise<void> {
    return sleep(Math.min(FIRST_RETRY_MS * 2 ** failures, this.stage.patienceMs));
  }

  /** One request, to the source unless told. Null when its outcome is unknown. */
  async attempt(...[method, path, body, options]: Request): Promise<Reply | null> {
    let timer: ReturnType<typeof setTimeout> | undefined;
    const hang = new Promise<null>((resolve) => {
      timer = setTimeout(() => {
        this.history.surprises.push(`${method} ${path} hung`);
        resolve(null);
      }, this.stage.hopelessMs);
    });
    const client = options?.client ?? this.stage.source;
    const sent = client.request(method, path, body, options).catch(() => null);
    const reply = await Promise.race([sent, hang]);
    clearTimeout(timer);
    if (reply?.status === 500)
      this.history.surprises.push(`${method} ${path} gave ${stringifyJson(reply.body)}`);
    return reply && reply.status < 500 && reply.status !== 429 ? reply : null;
  }

  /** Repeats a request until it is answered, which must be with 2xx or one of `alsoFine`. */
  async insist(request: Request, alsoFine: number[] = []): Promise<Reply> {
    const described = (): string => stringifyJson(request).slice(0, 200);
    let giveUpAt = Number.POSITIVE_INFINITY;
    for (let failures = 0; Date.now() < giveUpAt; failures++) {
      if (!this.isStorming) giveUpAt = Math.min(giveUpAt, Date.now() + this.stage.hopelessMs);
      const reply = await this.attempt(...request);
      if (reply && reply.status >= 300 && !alsoFine.includes(reply.status))
        this.history.surprises.push(`${described()} gave ${stringifyJson(reply.body)}`);
      if (reply) return reply;
      await this.backOff(failures);
    }
    throw new Error(`${described()} still fails, long after the last fault.`);
  }

  /** A POST that is repeated under one idempotency key. */
  keyed(path: string, body: unknown, alsoFine?: number[]): Promise<Reply> {
    const headers = { "Idempotency-Key": `key-${this.serial()}` };
    return this.insist(["POST", path, body, { headers }], alsoFine);
  }

  sql(dialect: string, sql: string, alsoFine?: number[]): Promise<Reply> {
    return this.keyed("/v1/sql", { dialect, sql }, alsoFine);
  }
}
