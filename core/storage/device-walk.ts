import { compareDevices, type DeviceId } from "../device.ts";

interface Identified {
  readonly id: DeviceId;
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
  for (const device of await Promise.all(walks.map((walk) => walk.peek()))) {
    if (device && (!first || compareDevices(device.id, first) < 0)) first = device.id;
  }
  return first;
}

/** The device `id` from each walk that has it, in the walks' order. */
export async function takeDevice<T extends Identified>(
  walks: readonly DeviceWalk<T>[],
  id: DeviceId,
): Promise<T[]> {
  const taken = await Promise.all(walks.map((walk) => walk.take(id)));
  return taken.filter((device) => device !== undefined);
}
