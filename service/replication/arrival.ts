import { type AuthChange, isAuthChange } from "../../core/auth/change.ts";
import type { Principal } from "../../core/auth/grants.ts";
import { devicesOfChange, isSeriesChange, modelOfChange } from "../../core/catalog/change.ts";
import type { Change } from "../../core/catalog/schema.ts";
import { type ErrorCode, fail, hasCode, quoted } from "../../core/errors.ts";
import { ENTRY_BYTES_MAX, MIB } from "../../core/limits.ts";
import type { Origin } from "../../core/log-entry.ts";
import { type Acknowledgement, CATALOG_STORE } from "../../core/replication/marks.ts";
import { compareAt, NO_ROW } from "../../core/stamp.ts";
import type { DataType, Tablet } from "../../core/tablet.ts";
import type { Conversion } from "../../core/write/conform.ts";
import type { Once } from "../../core/write/once.ts";
import type { WritePlan } from "../../core/write/plan.ts";
import type { ReplicatedBatch, ReplicatedEvent } from "../../formats/batch.ts";
import { checkFrame } from "../../formats/tablet/binary.ts";
import type { Env } from "../../platform/env.ts";
import { accountsOf } from "../../rpc/accounts.ts";
import { identityCatalog, schemaCatalog } from "../../rpc/catalog.ts";
import { isRemoving, removalKey, withoutDropped } from "../../storage/removals.ts";
import { expireLogins } from "../accounts/authenticate.ts";
import { databasesFor, mergeSeries } from "../write/create-series.ts";
import { ingest } from "../write/ingest.ts";
import { accountSteps } from "./account-steps.ts";
import { authorizeChange } from "./authorize.ts";
import { type CatalogChange, converge } from "./converge.ts";
import { contactOf, streamName } from "./marks.ts";
import { removalsSince } from "./removals.ts";
import { withoutSpared } from "./spare.ts";
import { holdsAgainst, stampedWrite } from "./stamped.ts";

/** Each round is caused by someone else's change of the same schema at the same moment. */
const ROUNDS_MAX = 8;
/** What the catalog says to changes that were planned on schemas that it no longer has. */
export const OUTDATED: readonly ErrorCode[] = [
  "DATABASE_EXISTS",
  "DATABASE_NOT_FOUND",
  "PATH_CONFLICT",
  "TABLE_EXISTS",
  "TABLE_NOT_FOUND",
  "COLUMN_EXISTS",
  "COLUMN_NOT_FOUND",
  "SERIES_EXISTS",
  "TEMPLATE_EXISTS",
  "TEMPLATE_NOT_FOUND",
  "TEMPLATE_IN_USE",
];

/** What a deployment had written itself, and lost in a restore, is its own again. */
function originOf({ origin, isReturned }: ReplicatedEvent): Origin {
  return isReturned ? [] : origin;
}

/** The events of one batch as they are applied, and what the sender is to be told of them. */
export class Arrival {
  readonly #env: Env;
  readonly #principal: Principal;
  readonly #batch: Omit<ReplicatedBatch, "precision">;
  readonly #conversion: Conversion;
  readonly #pipeMetAt: number;
  readonly #reached = new Map<string, number>();
  #superseded = 0;
  #converted: string | undefined;

  constructor(
    env: Env,
    principal: Principal,
    batch: Omit<ReplicatedBatch, "precision">,
    conversion: Conversion,
    pipeMetAt: number,
  ) {
    this.#pipeMetAt = pipeMetAt;
    this.#env = env;
    this.#principal = principal;
    this.#batch = batch;
    this.#conversion = conversion;
  }

  get outcome(): Acknowledgement {
    return {
      reached: Object.fromEntries(this.#reached),
      superseded: this.#superseded,
      converted: this.#converted,
    };
  }

  /** `at` is the event's place in the batch. */
  async apply(event: ReplicatedEvent, at: number): Promise<void> {
    if (event.type === "insert") {
      const tablets = event.frames.map(checkFrame);
      for (const store of await this.#insert(event, tablets)) this.#reached.set(store, at);
      // Attributes by themselves come last, so all that were sent back are here now.
      if (event.isReturned && tablets.some(({ stamps }) => compareAt(stamps, 0, NO_ROW) === 0))
        await identityCatalog(this.#env).noteAttributeReturn();
      return;
    }
    authorizeChange(this.#principal, event.change);
    if (isSeriesChange(event.change)) {
      const left = await this.#undropped(event, event.change);
      if (left && isSeriesChange(left))
        await mergeSeries(this.#env, devicesOfChange(left), {
          origin: originOf(event),
          stamp: event.stamp,
        });
      return;
    }
    if (isAuthChange(event.change)) await this.#changeAccounts(event, event.change);
    else await this.#changeCatalog(event, event.change);
    this.#reached.set(CATALOG_STORE, at);
  }

  async #placeIn(store: string, { position, origin }: ReplicatedEvent): Promise<Once> {
    const { stream, nonce, sending } = this.#batch;
    const mark = sending?.marks.find((it) => it.store === store);
    if (sending && mark?.sender !== sending.sender && !this.#reached.has(store)) {
      const contact = contactOf(this.#principal, stream, sending);
      await identityCatalog(this.#env).noteContact(contact, store);
    }
    return {
      kind: "stream",
      stream: streamName(this.#principal, origin.at(-1)?.deployment, stream),
      position,
      nonce,
      progress: sending?.progress,
      after: mark && {
        stream: streamName(this.#principal, mark.sender, stream),
        position: mark.position,
      },
    };
  }

  /** Gives the stores that have noted the event. */
  async #insert(event: ReplicatedEvent, tablets: readonly Tablet[]): Promise<Iterable<string>> {
    const origin = originOf(event);
    const stamped = stampedWrite(this.#env, tablets, this.#pipeMetAt);
    const write = async (): Promise<Iterable<string>> => {
      let lostToRemoval = false;
      const { receipt } = await ingest(this.#env, tablets, {
        principal: this.#principal,
        origin,
        conversion: this.#conversion,
        stamped,
        once: ({ id }) => this.#placeIn(id, event),
        onDone: (plan, { removed, overwritten }) => {
          this.#superseded += removed + overwritten;
          lostToRemoval = removed > 0;
          this.#converted ??= describeConversion(tablets, plan);
        },
      });
      if (!lostToRemoval || !this.#batch.sending) return receipt.keys();
      // No region may have noted it. If a restore takes the removal back, those cells are owed again.
      await schemaCatalog(this.#env).change([], {
        once: await this.#placeIn(CATALOG_STORE, event),
      });
      return [...receipt.keys(), CATALOG_STORE];
    };
    try {
      return await write();
    } catch (error) {
      if (!hasCode(error, "PATH_CONFLICT")) throw error;
      // A write creates databases at level 1, and those here may lie deeper.
      const devices = tablets.flatMap((tablet) => (tablet.model === "tree" ? tablet.device : []));
      await databasesFor(this.#env, devices, event.origin, stamped?.stamp);
      return write();
    }
  }

  /** A change that creates schema must not bring back what a later drop, which came first, has taken. */
  async #undropped({ stamp }: ReplicatedEvent, change: Change): Promise<Change | null> {
    if (!stamp || isRemoving(change) || "path" in change || "template" in change) return change;
    const model = change.database.includes(".") ? "tree" : modelOfChange(change);
    const removals = await removalsSince(this.#env, removalKey(model, change.database), stamp[0]);
    return withoutDropped(change, stamp, removals.filter(holdsAgainst(this.#pipeMetAt)));
  }

  async #changeCatalog(event: ReplicatedEvent, received: CatalogChange): Promise<void> {
    refuseOversized(received);
    const change = (await this.#undropped(event, received)) as CatalogChange | null;
    const options = {
      origin: originOf(event),
      once: await this.#placeIn(CATALOG_STORE, event),
      stamp: event.stamp,
    };
    for (let round = 0; round < ROUNDS_MAX; round++) {
      const schemas = await schemaCatalog(this.#env).schemas();
      const changes = change
        ? converge(schemas, await withoutSpared(this.#env, schemas.databases, change))
        : [];
      changes.forEach(refuseOversized);
      try {
        // Even with nothing to change the position is noted, or a repeat might find something.
        return await schemaCatalog(this.#env).change(changes, {
          ...options,
          received: event.stamp && received,
        });
      } catch (error) {
        if (!hasCode(error, ...OUTDATED)) throw error;
      }
    }
    fail("UNAVAILABLE", "The schema kept changing while a change was applied. Try again.");
  }

  async #changeAccounts(event: ReplicatedEvent, change: AuthChange): Promise<void> {
    const { version, position, stamp } = event;
    const place = await this.#placeIn(CATALOG_STORE, event);
    // By the site that made it, since it may come here by several ways.
    const subjectName = (subject: readonly string[]): string =>
      streamName(this.#principal, event.origin[0].deployment, ...subject);
    const steps: { changes: readonly AuthChange[]; once: Once }[] =
      version === undefined
        ? [{ changes: [change], once: place }]
        : [
            ...accountSteps(change, version, position).map(({ changes, subject, position }) => ({
              changes,
              once: { kind: "stream", stream: subjectName(subject), position } as const,
            })),
            { changes: [], once: place },
          ];
    try {
      for (const { changes, once } of steps) {
        const options = {
          origin: originOf(event),
          once,
          reconcile: true,
          stamp,
          received: changes[0],
        };
        await accountsOf(this.#env)
          .change(changes, options)
          .catch((error) => {
            if (!hasCode(error, "USER_NOT_FOUND", "ROLE_NOT_FOUND")) throw error;
            // An account that was dropped here stays dropped, and the change counts as done.
            return accountsOf(this.#env).change([], options);
          });
      }
    } finally {
      expireLogins();
    }
  }
}

/** A change is stored in one row, by the catalog and by each region. */
export function refuseOversized(change: Change): void {
  if (Buffer.byteLength(JSON.stringify(change)) <= ENTRY_BYTES_MAX) return;
  fail("TOO_LARGE", `One change may take ${ENTRY_BYTES_MAX / MIB} MiB. Make it in parts.`);
}

/** Names the first series or column that has another type here than at the sender. */
function describeConversion(sent: readonly Tablet[], { placed }: WritePlan): string | undefined {
  const ownerOf = (it: Tablet): string =>
    it.model === "tree" ? it.device : `${it.database}.${it.table}`;
  const given = new Set(sent);
  const changed = placed.filter(({ tablet }) => !given.has(tablet));
  const types = new Map<string, DataType>(
    (changed.length > 0 ? sent : []).flatMap((it) =>
      it.columns.map(({ name, type }) => [`${ownerOf(it)}.${name}`, type] as const),
    ),
  );
  for (const { tablet } of changed) {
    for (const { name, type } of tablet.columns) {
      const path = `${ownerOf(tablet)}.${name}`;
      const sentAs = types.get(path) ?? type;
      if (sentAs !== type) return `${quoted(path)} is ${sentAs} here and ${type} at the receiver.`;
    }
  }
  return undefined;
}
