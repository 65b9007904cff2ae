import type { Attributes } from "../../core/attributes/keys.ts";
import { openSecrets } from "../../core/auth/secrets.ts";
import { messageOf, quoted } from "../../core/errors.ts";
import type { Acknowledgement } from "../../core/replication/marks.ts";
import type { Selection } from "../../core/selection.ts";
import { settingsOf } from "../../core/settings.ts";
import { withTimeout } from "../../platform/async.ts";
import { configureProcessor } from "../../plugins/processors/index.ts";
import { type Batching, configureSink } from "../../plugins/sinks/configure.ts";
import { type Batch, type PipeEvent, type Sink, SinkError } from "../../plugins/sinks/sink.ts";
import type { Host, TaskSpec } from "./contract.ts";
import { mayReachOthers, renameChange } from "./rename.ts";

/** Sinks time out by themselves. This is for one that fails to, and leaves room for a rate limit. */
const SEND_TIMEOUT_MS = 600_000;

/** A pipe's sink, opened. Every error that leaves it is a `SinkError`. */
export class OpenSink {
  readonly batching: Batching;
  readonly takesFiles: boolean;
  readonly spares: boolean;
  /** The name that the pipe's processor gives every database, if it gives one. */
  readonly database: string | undefined;
  readonly #selection: Selection;
  readonly #sink: Sink;

  private constructor(
    host: Host,
    { pipe, principal, deploymentId }: TaskSpec,
    attributes: Attributes,
  ) {
    const { env } = host;
    const { setup, batching } = configureSink(attributes, { dialect: pipe.dialect, env });
    this.batching = batching;
    this.takesFiles = setup.takesFiles;
    this.spares = setup.spares ?? false;
    const { precision } = settingsOf(env);
    const context = { dialect: pipe.dialect, precision };
    this.database = configureProcessor(pipe.attributes.processor, context).setup?.database;
    this.#selection = pipe.config.selection;
    this.#sink = setup.open({
      pipe: pipe.name,
      dialect: pipe.dialect,
      precision,
      deploymentId,
      env,
      callDepth: env.callDepth,
      writeBack: (batch, login) => host.writeBack(batch, login, principal),
    });
  }

  static async open(host: Host, spec: TaskSpec): Promise<OpenSink> {
    const keyring = settingsOf(host.env).secretKey ?? undefined;
    return new OpenSink(host, spec, await openSecrets(spec.pipe.attributes.sink, keyring));
  }

  async send(batch: Batch): Promise<Acknowledgement | undefined> {
    try {
      const events = batch.events.map((event) => this.#renamed(event));
      const send = async (): Promise<Acknowledgement | undefined> =>
        (await this.#sink.send({ ...batch, events })) ?? undefined;
      return await withTimeout(send(), SEND_TIMEOUT_MS, "The sink");
    } catch (error) {
      const failure =
        error instanceof SinkError ? error : new SinkError("outage", messageOf(error));
      if (failure.kind === "outage") await this.close();
      throw failure;
    }
  }

  /** A connection that cannot be closed properly is gone all the same. */
  close(): Promise<void> {
    return this.#sink.close().catch(() => {});
  }

  /** Changes keep the source's names up to here, since they are narrowed by those. */
  #renamed(event: PipeEvent): PipeEvent {
    if (event.type !== "change" || this.database === undefined) return event;
    if (mayReachOthers(event.change, this.#selection)) {
      throw new SinkError(
        "refused",
        `The pipe may merge several databases into ${quoted(this.database)}, where this change would reach the data of them all. Discard it, or set the source's "database" to one name and redrive it.`,
      );
    }
    return { ...event, change: renameChange(event.change, this.database) };
  }
}
