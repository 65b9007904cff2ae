/** What the actors of one run share. */
import type { Reply } from "../support/client.ts";
import type { History, Write } from "./history.ts";
import type { Plan } from "./plan.ts";
import { Session } from "./session.ts";
import type { Stage } from "./stage.ts";

type Send = (value: number) => Promise<Omit<Write, "kind"> & { place?: number }>;

export class Run extends Session {
  readonly history: History = {
    changes: [],
    readers: [],
    stores: [],
    unrest: [],
    surprises: this.surprises,
  };
  readonly stage: Stage;
  readonly plan: Plan;
  /** A storm that is free to end when it likes should last for this many changes. */
  changesWanted = 0;
  readonly #unanswered = new Set<number>();
  readonly #sequences = new Map<string, number>();

  constructor(stage: Stage, plan: Plan) {
    const { source: client, patienceMs, hopelessMs } = stage;
    super({ client, patienceMs, hopelessMs, paceMs: plan.paceMs });
    this.stage = stage;
    this.plan = plan;
  }

  /** Every write up to this number has been answered, or given up. */
  get answeredThrough(): number {
    return Math.min(this.lastSerial + 1, ...this.#unanswered) - 1;
  }

  /** Gives `send` the number of a new write, and records what comes of it. */
  write(send: Send): Promise<void> {
    return this.writeAtOnce([send]);
  }

  /** As `write` for each. They take effect in the order of their `place`. */
  async writeAtOnce(sends: readonly Send[]): Promise<void> {
    const values = sends.map(() => this.serial());
    for (const value of values) this.#unanswered.add(value);
    const writes = await Promise.all(sends.map((send, at) => send(values[at])));
    for (const value of values) this.#unanswered.delete(value);
    for (const { points, outcome } of writes.sort((a, b) => (a.place ?? 0) - (b.place ?? 0))) {
      this.history.changes.push({ kind: "write", points, outcome });
      this.count(`writes ${outcome}`);
    }
  }

  /** A POST that is repeated under the producer's next sequence. */
  sequenced(producer: string, path: string, body: unknown, alsoFine?: number[]): Promise<Reply> {
    const sequence = this.#sequences.get(producer) ?? 0;
    this.#sequences.set(producer, sequence + 1);
    const headers = { "Producer-Id": producer, "Producer-Sequence": String(sequence) };
    return this.insist(["POST", path, body, { headers }], alsoFine);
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
