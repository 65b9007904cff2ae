import { treeDeviceId } from "../../../core/device.ts";
import { QUERY_MS_MAX } from "../../../core/limits.ts";
import { Document } from "../../../platform/documents.ts";
import type { RegionReaders } from "../readers.ts";
import type { CopyHost } from "./copy-reading.ts";
import type { DevicePlace } from "./device-pages.ts";
import { devicesAfter } from "./device-pages.ts";
import type { Switches } from "./switches.ts";

interface MovedHost extends CopyHost {
  readonly switches: Switches;
  readonly readers: RegionReaders;
}

interface Forgetting {
  /** Nothing is left of the devices that had moved away by this count of regions. */
  readonly done: number;
  /** How far it has got for the switch to `regionCount`. */
  readonly underWay?: { readonly regionCount: number; readonly after: DevicePlace };
}

/**
 * Forgets the series and attributes of the devices that have moved away. Their cells go as any
 * deletion's do. But these have no editions, and so stay for as long as anybody may be looking at the
 * region as it was before the switch: a query, a pinned history, or a reader of the log before it.
 */
export class MovedDevices {
  readonly #host: MovedHost;
  readonly #forgetting: Document<Forgetting>;

  constructor(storage: DurableObjectStorage, host: MovedHost) {
    this.#host = host;
    this.#forgetting = new Document<Forgetting>(storage, "moved-devices", { done: 0 });
  }

  dueAt(): number | null {
    const { switches, log, files, readers } = this.#host;
    const last = switches.all.at(-1);
    if (!last || last === switches.own || last.to === this.#forgetting.value.done) return null;
    if (log.firstIndex <= last.index || files.hasPins()) return null;
    // A snapshot's pipe holds no log, and may have yet to send its series.
    const isRead = readers
      .all()
      .some(
        ({ reader, start }) =>
          reader.kind === "pipe" && !reader.followsLog && (start?.next ?? 0) <= last.index,
      );
    return isRead ? null : last.writtenAt + QUERY_MS_MAX;
  }

  /** Whether it still knows all the devices that it had among so many regions. */
  areKnownAt(regionCount: number): boolean {
    const { done, underWay } = this.#forgetting.value;
    return regionCount >= (underWay?.regionCount ?? done);
  }

  /** One page of them. */
  forgetSome(): void {
    const { switches, series, files } = this.#host;
    const { regionCount } = switches;
    const { done, underWay } = this.#forgetting.value;
    const page = devicesAfter(
      this.#host,
      underWay?.regionCount === regionCount ? underWay.after : null,
    );
    for (const { device } of page.series) {
      if (!switches.holds(treeDeviceId(device))) series.removeDevice(device);
    }
    for (const { device } of page.attributes)
      if (!switches.holds(device)) files.forgetDevice(device);
    const { after } = page;
    this.#forgetting.set(
      after === null ? { done: regionCount } : { done, underWay: { regionCount, after } },
    );
  }
}
