import { compareDevices, type DeviceId } from "../../core/device.ts";
import { firstWhere } from "../../core/search.ts";

interface Identified {
  readonly id: DeviceId;
}

/** Cloudflare runs six requests at once. Starting more would only hold their memory. */
export const AT_ONCE = 6;

export async function mapFewAtOnce<T, R>(
  items: readonly T[],
  work: (item: T) => Promise<R>,
): Promise<R[]> {
  const results: R[] = [];
  for (let at = 0; at < items.length; at += AT_ONCE) {
    results.push(...(await Promise.all(items.slice(at, at + AT_ONCE).map(work))));
  }
  return results;
}

/** Steps through one source's devices, which come in `compareDevices` order. */
export class DeviceWalk<T extends Identified> {
  readonly #iterator: AsyncIterator<T> | Iterator<T>;
  #head: IteratorResult<T> | undefined;

  constructor(iterator: AsyncIterator<T> | Iterator<T>) {
    this.#iterator = iterator;
  }

  async peek(): Promise<T | undefined> {
    this.#head ??= await this.#iterator.next();
    return this.#head.done ? undefined : this.#head.value;
  }

  /** Passes the devices up to and including `id`, and gives that one if the source has it. */
  async take(id: DeviceId): Promise<T | undefined> {
    for (let device = await this.peek(); device; device = await this.peek()) {
      const order = compareDevices(device.id, id);
      if (order > 0) break;
      this.#head = undefined;
      if (order === 0) return device;
    }
    return undefined;
  }
}

/** The first device that any of the walks has left. */
export async function nextDevice(
  walks: readonly { peek(): Promise<Identified | undefined> }[],
): Promise<DeviceId | undefined> {
  let first: DeviceId | undefined;
  for (const device of await mapFewAtOnce(walks, (walk) => walk.peek())) {
    if (device && (!first || compareDevices(device.id, first) < 0)) first = device.id;
  }
  return first;
}

/** The device `id` from each walk that has it, in the walks' order. */
export async function takeDevice<T extends Identified>(
  walks: readonly DeviceWalk<T>[],
  id: DeviceId,
): Promise<T[]> {
  const taken = await mapFewAtOnce(walks, (walk) => walk.take(id));
  return taken.filter((device) => device !== undefined);
}

/** The devices of all `sources`, each of which has its own in `compareDevices` order. */
export async function* inDeviceOrder<T extends Identified>(
  sources: readonly AsyncIterator<T>[],
): AsyncGenerator<T> {
  /** The next device of each source, the first of them last. */
  const heads: { device: T; source: AsyncIterator<T> }[] = [];
  const advance = async (source: AsyncIterator<T>): Promise<void> => {
    const { done, value: device } = await source.next();
    if (done) return;
    const isBefore = (at: number): boolean => compareDevices(heads[at].device.id, device.id) < 0;
    heads.splice(firstWhere(0, heads.length - 1, isBefore), 0, { device, source });
  };
  await Promise.all(sources.map(advance));
  for (let head = heads.pop(); head; head = heads.pop()) {
    yield head.device;
    await advance(head.source);
  }
}
