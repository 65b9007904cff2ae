import { Mutex } from "async-mutex";
import { isUnlimitedHalf, parseSource } from "../../core/attributes/pipe-source.ts";
import { fail, hasCode, type Outcome, outcomeOf, quoted } from "../../core/errors.ts";
import type { PipeReader } from "../../core/reader.ts";
import type { Model } from "../../core/tablet.ts";
import { consensusAttributes } from "../../delivery/pipes/consensus.ts";
import {
  discoverySpecOf,
  type MetadataProgress,
  metadataTaskOf,
  type NewPipe,
  type Pipe,
  type PipeRegistryApi,
  type PipeSettings,
  registryOf,
} from "../../delivery/pipes/contract.ts";
import { Outbox } from "../../platform/outbox.ts";
import { StoredObject } from "../../platform/stored-object.ts";
import { readerCatalog } from "../../rpc/catalog.ts";
import { adoptDiscovery, stopDiscovery } from "../../rpc/discovery.ts";
import type { Served } from "../../rpc/stub.ts";
import { type PipeRecord, PipeStore } from "./pipe-store.ts";
import { needsMetadata, reconcile } from "./reconcile.ts";

/** A creation in both dialects, which the tree registry leads. */
interface Creation {
  readonly kind: "create";
  readonly id: string;
  /** Its table-dialect pipes. */
  readonly others: readonly NewPipe[];
  /** The latest creation time of its tree-dialect pipes. */
  readonly after: number;
  /** Stored before either registry acts on it, so that both act alike. */
  readonly decision?: { readonly refusal: string | null };
}

interface PipeStep {
  readonly kind: "reconcile" | "discover";
  readonly id: string;
  /** When set, only the pipe's regions in this database have changed. */
  readonly database?: string;
}

type Step = Creation | PipeStep;

const CREATE = "create:";
const DISCOVER = "discover:";
const RECONCILE = "pipe:";

/** One dialect's pipes: their attributes, state and creation times. */
export class PipeRegistry extends StoredObject implements Served<PipeRegistryApi> {
  readonly #store = new PipeStore(this.ctx.storage);
  readonly #mutexes = new Map<string, Mutex>();
  readonly #outbox = new Outbox<Step>(this.ctx.storage, (step) => this.#perform(step));

  create(pipes: readonly NewPipe[]): Promise<Outcome<void>> {
    return outcomeOf(async () => {
      const creation = crypto.randomUUID();
      const spansBoth = pipes.some(({ dialect }) => dialect !== pipes[0].dialect);
      await this.#settle(spansBoth ? "tree" : pipes[0].dialect);
      const others = pipes.filter(({ dialect }) => spansBoth && dialect === "table");
      const after = this.#store.reserve(
        creation,
        pipes.filter((pipe) => !others.includes(pipe)),
        0,
      );
      if (!spansBoth) return this.#outbox.run(this.#conclude(creation, true));
      const step: Creation = { kind: "create", id: creation, others, after };
      this.#outbox.record(CREATE + creation, step);
      const refusal = await this.#inTurn(creation, () =>
        this.#outbox.arm().then(() => this.#lead(creation)),
      );
      if (refusal) fail("PIPE_EXISTS", refusal);
      await this.finishCreations();
      await Promise.all(
        pipes.map(({ id, dialect }) =>
          (dialect === "tree" ? this : registryOf(this.env, dialect)).refresh(id),
        ),
      );
    });
  }

  reserve(creation: string, pipes: readonly NewPipe[], after: number): Promise<Outcome<number>> {
    return outcomeOf(() => this.#store.reserve(creation, pipes, after));
  }

  async conclude(creation: string, commits: boolean): Promise<void> {
    this.#conclude(creation, commits);
    await this.#outbox.arm();
  }

  async finishCreations(): Promise<void> {
    for (let keys = this.#outbox.keys(CREATE); keys.length > 0; keys = this.#outbox.keys(CREATE)) {
      await this.#outbox.run(keys);
    }
  }

  async list(dialect: Model): Promise<Pipe[]> {
    await this.#settle(dialect);
    await this.#outbox.arm();
    return this.#store.visible().map((it) => ({ ...it, regions: this.#store.regions.of(it.id) }));
  }

  async find(dialect: Model, name: string): Promise<Pipe | null> {
    return (await this.list(dialect)).find((pipe) => pipe.name === name) ?? null;
  }

  finish(name: string): Promise<Outcome<void>> {
    const named = this.#store.all().filter((pipe) => pipe.name === name);
    return outcomeOf(() =>
      this.#outbox.run(named.flatMap(({ id }) => this.#outbox.keys(RECONCILE + id))),
    );
  }

  alter(before: Pipe, settings: PipeSettings): Promise<Outcome<boolean>> {
    return outcomeOf(async () => {
      const { id, attributes, config, edition = 0, isReceiverGone } = this.#require(before);
      const isCurrent = JSON.stringify(attributes) === JSON.stringify(before.attributes);
      const resumed = isReceiverGone && ({ state: "RUNNING", isReceiverGone: false } as const);
      const isLimited = !isUnlimitedHalf(settings.attributes.source, config.dialect);
      const limited = isLimited && { isUnlimitedHalf: false };
      const changes = { ...settings, ...resumed, ...limited, edition: edition + 1 };
      const steps = isCurrent ? [this.#change(id, changes)] : [];
      // Also for an ALTER that came too late, which may have started a discovery of its own.
      if (settings.config.discovery || config.discovery) {
        steps.push(this.#outbox.record(DISCOVER + id, { kind: "discover", id }));
      }
      await this.#outbox.run(steps);
      return isCurrent;
    });
  }

  setState(pipe: Pipe, state: Pipe["state"]): Promise<Outcome<void>> {
    const changes = { state, isReceiverGone: false, isUnlimitedHalf: false };
    return outcomeOf(() => this.#outbox.run([this.#change(this.#require(pipe).id, changes)]));
  }

  async receiverGone(id: string, edition = 0): Promise<void> {
    const pipe = this.#store.load(id);
    if (pipe?.state !== "RUNNING" || pipe.dropping || (pipe.edition ?? 0) !== edition) return;
    await this.#outbox.run([this.#change(id, { state: "STOPPED", isReceiverGone: true })]);
  }

  drop(pipe: Pipe): Promise<Outcome<void>> {
    return outcomeOf(() =>
      this.#outbox.run([this.#change(this.#require(pipe).id, { dropping: true })]),
    );
  }

  async finished(id: string, task: string | null): Promise<void> {
    const pipe = this.#store.load(id);
    if (!pipe) return;
    // The last one drops the pipe, which waits for the caller, so this does not wait for that.
    void this.#outbox
      .run([this.#change(id, { finished: [...new Set([...pipe.finished, task])] })])
      .catch(() => {});
    await this.#outbox.arm();
  }

  /** Also how a consensus pipe comes to be here: the catalog makes its reader with the database. */
  async refresh(readerId: string, database?: string): Promise<void> {
    if (!this.#store.load(readerId)) {
      const reader = await readerCatalog(this.env).reader(readerId);
      if (reader?.kind !== "pipe" || !reader.replica) return;
      if (!this.#store.load(readerId))
        this.#store.add(consensusPipe(reader), this.#store.nextCreationTime(), null);
    }
    await this.#outbox.run([this.#change(readerId, {}, database)]);
  }

  async catalogChanged(): Promise<void> {
    const listening = this.#store
      .visible()
      .filter(({ metadataAfter, config }) => metadataAfter !== null && config.realtime);
    await Promise.all(listening.map(({ id }) => metadataTaskOf(this.env, id).wake()));
  }

  /** A pipe whose start is not fixed yet may be given any version that the catalog has had. */
  metadataProgress(): Promise<MetadataProgress[]> {
    const carrying = this.#store
      .all()
      .filter((pipe) => !pipe.dropping && (pipe.metadataAfter !== null || needsMetadata(pipe)));
    return Promise.all(
      carrying.map(async ({ id, metadataAfter }) => ({
        pipeId: id,
        version: (await metadataTaskOf(this.env, id).takenThrough()) ?? metadataAfter ?? 0,
      })),
    );
  }

  override alarm(): Promise<void> {
    return this.#outbox.runDue();
  }

  #require({ id, name, dialect }: Pipe): PipeRecord {
    const pipe = this.#store.load(id);
    return pipe && !pipe.dropping
      ? pipe
      : fail("PIPE_NOT_FOUND", `There is no ${dialect} pipe ${quoted(name)}.`);
  }

  /** Gives the key of the step that carries the change to the tasks. */
  #change(id: string, changes: Partial<PipeRecord>, database?: string): string {
    this.#store.update(id, changes);
    const key = database === undefined ? id : `${id}:${database}`;
    return this.#outbox.record(RECONCILE + key, { kind: "reconcile", id, database });
  }

  /** Nobody is shown half of a double-living pair, or refused a name that is about to be free. */
  async #settle(dialect: Model): Promise<void> {
    if (dialect === "tree") return this.finishCreations();
    const reserved = this.#store.all().filter(({ reservedBy }) => reservedBy !== null);
    await registryOf(this.env, "tree").finishCreations();
    // What is still reserved now came late, after its creation was refused.
    for (const { id } of reserved) if (this.#store.load(id)?.reservedBy) this.#store.remove(id);
  }

  #conclude(creation: string, commits: boolean): string[] {
    return this.#store.reservedBy(creation).flatMap(({ id }) => {
      if (commits) return this.#change(id, { reservedBy: null });
      this.#store.remove(id);
      return [];
    });
  }

  /** Work on one pipe, or one creation, is done one piece at a time. */
  #inTurn<T>(id: string, work: () => Promise<T>): Promise<T> {
    const mutex = this.#mutexes.get(id) ?? new Mutex();
    this.#mutexes.set(id, mutex);
    return mutex.runExclusive(work);
  }

  async #perform(step: Step): Promise<void> {
    const { kind, id } = step;
    // Not in the pipe's own turn, since a discovery that publishes waits for a refresh of the pipe.
    if (kind === "discover") return this.#inTurn(DISCOVER + id, () => this.#discover(id));
    await this.#inTurn<unknown>(id, () =>
      step.kind === "create" ? this.#lead(id) : reconcile(this.env, this.#store, id, step.database),
    );
  }

  async #discover(id: string): Promise<void> {
    const pipe = this.#store.load(id);
    if (!pipe || pipe.dropping) return;
    const spec = discoverySpecOf(id, pipe);
    await (spec ? adoptDiscovery(this.env, spec) : stopDiscovery(this.env, id, pipe.edition));
  }

  /** Gives why the creation is refused, if it is. */
  async #lead(id: string): Promise<string | null> {
    const creation = this.#outbox.find(CREATE + id);
    if (creation?.kind !== "create") return null;
    const other = registryOf(this.env, "table");
    let { decision } = creation;
    if (!decision) {
      try {
        this.#store.nextCreationTime(await other.reserve(id, creation.others, creation.after));
        decision = { refusal: null };
      } catch (error) {
        if (!hasCode(error, "PIPE_EXISTS")) throw error;
        decision = { refusal: error.message };
      }
      this.#outbox.record(CREATE + id, { ...creation, decision });
    }
    const commits = decision.refusal === null;
    await Promise.all([this.conclude(id, commits), other.conclude(id, commits)]);
    return decision.refusal;
  }
}

function consensusPipe({ id, name, dialect, user, selection, replica }: PipeReader): NewPipe {
  const attributes = consensusAttributes(dialect, replica?.location ?? "");
  const { config } = parseSource(attributes.source, { precision: "ms", now: 0n });
  return {
    id,
    name,
    dialect,
    user,
    creator: user,
    replica,
    attributes,
    config: { ...config, selection },
    resolvedAt: 0,
    ifNotExists: true,
  };
}
