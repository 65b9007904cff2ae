import { hasCommon } from "../../core/auth/checks.ts";
import { version } from "../../package.json";
import { diskError } from "../../platform/disk.ts";
import { logFailure } from "../../platform/log.ts";
import { readerCatalog } from "../../rpc/catalog.ts";
import { discoveryOwners, discoveryStatus } from "../../rpc/discovery.ts";
import { regionAt } from "../../rpc/region.ts";
import type { Caller } from "../caller.ts";
import { listPipes, statusOf } from "../pipes/status.ts";
import { Subscription, unlessUnsubscribed } from "../subscriptions/subscription.ts";
import { readJournal } from "../write/journal.ts";
import { visibleRegions } from "./regions.ts";

export const METRICS = {
  headrace_build_info: "The running release.",
  headrace_scrape_errors: "Objects that this scrape could not ask, and whose samples it lacks.",
  headrace_log_entries_total: "Entries appended to a region's log: about one for each write.",
  headrace_log_hot_bytes: "Bytes of log in a region's SQLite.",
  headrace_log_bytes_total: "Bytes appended to a region's log.",
  headrace_log_unflushed_entries: "Entries that are in no TsFile yet.",
  headrace_log_needed_entries: "Entries that a flush, replica, pipe or subscription still needs.",
  headrace_log_lost_entries: "Entries that were damaged before their flush.",
  headrace_region_failing: "1 while a region is damaged or its maintenance keeps failing.",
  headrace_region_requests_per_second: "Calls that a region took, over the last minute.",
  headrace_region_load_ratio: "A region's share of the limit that it is nearest to.",
  headrace_region_near_limit: "1 while a region's database needs more regions.",
  headrace_region_grow_info: "The statement that relieves a region which is near its limit.",
  headrace_pipe_running: "1 for a running pipe, and 0 for a stopped one.",
  headrace_pipe_entries_total: "Entries of a region's log that a pipe has got past.",
  headrace_pipe_remaining_events: "History and log that a pipe's sink has not acknowledged.",
  headrace_pipe_parked_events: "Events that a pipe's sink refused.",
  headrace_pipe_superseded_cells_total: "Cells that lost at a pipe's receiver to later changes.",
  headrace_pipe_failing: "1 while a pipe has an error.",
  headrace_subscription_committed_index: "The log index that a group has committed through.",
  headrace_subscription_lag_entries: "Entries that a group has not committed.",
  headrace_subscription_in_flight_messages: "Messages leased to consumers.",
  headrace_subscription_parked_messages: "Messages that ran out of attempts.",
  headrace_subscription_failing: "1 while a subscription cannot go on.",
  headrace_discovery_names: "Names that a discovery found last.",
  headrace_discovery_last_success_timestamp_seconds: "When a discovery last succeeded.",
  headrace_discovery_failing: "1 while a discovery has an error.",
  headrace_rejected_writes_total: "Write requests that were refused, wholly or in part.",
  headrace_server_errors_total: "Requests that failed through no fault of their own.",
};

export interface Samples {
  add(
    labels: Readonly<Record<string, string>>,
    values: Partial<Record<keyof typeof METRICS, number | boolean>>,
  ): void;
}

/** Every figure is read from the object that stores it, so none depends on who served the scrape. */
export class Scrape {
  readonly #caller: Caller;
  readonly #out: Samples;
  #errors = 0;

  constructor(caller: Caller, out: Samples) {
    this.#caller = caller;
    this.#out = out;
  }

  async run(): Promise<void> {
    const parts = [this.#regions(), this.#subscriptions()];
    if (hasCommon(this.#caller.principal, "SYSTEM"))
      parts.push(this.#pipes(), this.#discoveries(), this.#refusals());
    await this.#each(parts, (part) => part);
    this.#out.add({ version }, { headrace_build_info: 1 });
    this.#out.add({}, { headrace_scrape_errors: this.#errors });
  }

  /** One object in trouble must not blind the operator to the rest. */
  async #each<T>(items: Iterable<T>, collect: (item: T) => Promise<unknown>): Promise<void> {
    for (const result of await Promise.allSettled(Array.from(items, collect))) {
      if (result.status === "rejected" && this.#errors++ === 0)
        logFailure("scrape incomplete", result.reason);
    }
  }

  async #regions(): Promise<void> {
    const leaders = (await visibleRegions(this.#caller)).filter(({ ref }) => !ref.replica);
    const isDiskFull = (await diskError(this.#caller.env)) !== null;
    await this.#each(leaders, async ({ id, ref, model, database }) => {
      const status = await regionAt(this.#caller.env, ref).status(ref);
      if (!status) return;
      const labels = { model, database, region: id };
      if (status.growStatement)
        this.#out.add(
          { ...labels, statement: status.growStatement },
          { headrace_region_grow_info: 1 },
        );
      this.#out.add(labels, {
        headrace_log_entries_total: status.lastIndex,
        headrace_log_hot_bytes: status.hotBytes,
        headrace_log_bytes_total: status.writtenBytes,
        headrace_log_unflushed_entries: status.lastIndex - status.flushedIndex,
        headrace_log_needed_entries: status.lastIndex - status.safeDeleteIndex,
        headrace_log_lost_entries: status.lostEntries.length,
        headrace_region_failing: isDiskFull || status.lastError !== null,
        headrace_region_requests_per_second: status.load.requestsPerSecond,
        headrace_region_load_ratio: status.load.share,
        headrace_region_near_limit: status.nearLimit,
      });
    });
  }

  async #pipes(): Promise<void> {
    await this.#each(await listPipes(this.#caller, undefined, true), async (pipe) => {
      const status = await statusOf(this.#caller.env, pipe);
      const labels = { dialect: pipe.dialect, pipe: pipe.name };
      this.#out.add(labels, {
        headrace_pipe_running: status.state === "RUNNING",
        headrace_pipe_remaining_events: status.remainingEvents,
        headrace_pipe_parked_events: status.parked,
        headrace_pipe_superseded_cells_total: status.supersededCells,
        headrace_pipe_failing: status.lastError !== null,
      });
      for (const { region, progressIndex } of status.regions)
        this.#out.add({ ...labels, region }, { headrace_pipe_entries_total: progressIndex });
    });
  }

  async #subscriptions(): Promise<void> {
    const { env, principal } = this.#caller;
    const seesAll = hasCommon(principal, "SYSTEM");
    await this.#each(await readerCatalog(env).readers(), async (reader) => {
      if (reader.kind !== "subscription" || !(seesAll || reader.user === principal.id)) return;
      const statuses = await Subscription.listed(this.#caller, reader)
        .then((subscription) => subscription.regionStatuses())
        .catch(unlessUnsubscribed);
      for (const status of statuses ?? []) {
        this.#out.add(
          { group: reader.group, topic: reader.topic, region: status.region },
          {
            headrace_subscription_committed_index: status.committedIndex,
            headrace_subscription_lag_entries: status.lagEntries,
            headrace_subscription_in_flight_messages: status.inFlight,
            headrace_subscription_parked_messages: status.parked,
            headrace_subscription_failing: status.lastError !== null,
          },
        );
      }
    });
  }

  async #discoveries(): Promise<void> {
    const { env } = this.#caller;
    await this.#each(await discoveryOwners(env), async ([id, { kind, dialect, name }]) => {
      const status = await discoveryStatus(env, id);
      if (!status) return;
      this.#out.add(
        { kind, dialect, name },
        {
          headrace_discovery_names: status.names.length,
          headrace_discovery_last_success_timestamp_seconds: status.lastSuccessAt / 1000,
          headrace_discovery_failing: status.lastError !== null,
        },
      );
    });
  }

  async #refusals(): Promise<void> {
    const { refused, faults } = await readJournal(this.#caller.env);
    for (const [code, count] of Object.entries(refused))
      this.#out.add({ code }, { headrace_rejected_writes_total: count });
    for (const [code, count] of Object.entries(faults))
      this.#out.add({ code }, { headrace_server_errors_total: count });
  }
}
