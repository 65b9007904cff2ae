import { readScope } from "../../core/auth/checks.ts";
import { ROOT } from "../../core/auth/grants.ts";
import { isSeriesChange } from "../../core/catalog/change.ts";
import type { Change } from "../../core/catalog/schema.ts";
import { judgeHeader } from "../../core/pattern/filter.ts";
import { intersectScopes } from "../../core/pattern/scope.ts";
import { ALL_TIME } from "../../core/time.ts";
import { fileName } from "../../storage/files/manifest.ts";
import type { Feed } from "../feed/feed.ts";
import { type FeedSpec, type Item, takesOrigin } from "../feed/item.ts";
import type { BarrierAlignment } from "./barrier-alignment.ts";
import { type CapturedEvent, refuseUnreadable } from "./captured-event.ts";
import { keepsStamps, type RegionTaskSpec, readerOf } from "./contract.ts";
import type { Outgoing } from "./events.ts";
import { captureChange } from "./scope/capture.ts";

export function feedSpecOf(
  { pipe, region, predecessors, sources, principal, names }: RegionTaskSpec,
  takesFiles: boolean,
): FeedSpec {
  const { config } = pipe;
  const { orderByFlushTime, inclusion } = config;
  return {
    reader: readerOf(pipe),
    region,
    predecessors,
    sources,
    // A pipe that must not skip sees everything, so that it can stop at what it may not send.
    principal: config.skipIfNoPrivileges ? principal : ROOT,
    names,
    backfills: config.discovery?.backfill ?? false,
    beginning: config.history ? "flushed" : "now",
    rules: {
      orderByFlushTime,
      inserts: inclusion.includes("data.insert"),
      deletions: inclusion.includes("data.delete"),
    },
    historyRange: config.historyRange,
    wholeFiles: takesFiles && config.skipIfNoPrivileges && "unless-attributes",
    forwards: config.forwarding,
    keepsStamps: keepsStamps(pipe),
    changes: "all",
  };
}

/** Makes events of a feed's items: what the pipe carries of each, if anything. */
export class EventCapture {
  readonly #feed: Feed<Outgoing>;
  readonly #alignment: BarrierAlignment;
  readonly #spec: () => RegionTaskSpec;

  constructor(feed: Feed<Outgoing>, alignment: BarrierAlignment, spec: () => RegionTaskSpec) {
    this.#feed = feed;
    this.#alignment = alignment;
    this.#spec = spec;
  }

  /** The catalog's changes are the metadata task's to send: here they only mark a place. */
  changeOf({ span, content, origin, catalogVersion }: Item): Change | null {
    if (content.kind !== "change") return null;
    if (span.kind === "log" && !isSeriesChange(content.change)) {
      this.#alignment.pass(catalogVersion);
      return null;
    }
    const scope = intersectScopes(content.scope, readScope(this.#spec().principal));
    return takesOrigin(this.#feed.spec, origin)
      ? captureChange(this.#spec().pipe.config, content.change, scope)
      : null;
  }

  async eventOf(item: Item): Promise<CapturedEvent | null> {
    const { content, origin, span, isReturned } = item;
    if (content.kind === "change") {
      const change = this.changeOf(item);
      return change && { payload: { type: "change", change }, origin, stamp: content.stamp };
    }
    if (content.kind === "file") {
      const bytes = await this.#feed.exportFile(content.file.id, span.lane);
      const { database } = this.#feed.position.start;
      return (
        bytes && {
          payload: { type: "file", name: fileName(content.file), database, bytes },
          origin,
        }
      );
    }
    const { pipe, principal } = this.#spec();
    const readable = readScope(principal);
    if (
      !pipe.config.skipIfNoPrivileges &&
      content.frames.some(({ header }) => judgeHeader(header, readable, ALL_TIME) !== "all")
    ) {
      refuseUnreadable(principal);
    }
    return { payload: { type: "insert", frames: content.frames }, origin, isReturned };
  }
}
