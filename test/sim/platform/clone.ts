type Callback = (...args: unknown[]) => unknown;

/** A copy, as a call or storage makes it. `stubOf` stands in for functions, which only a call carries. */
export function clone<T>(value: T, stubOf?: (callback: Callback) => Callback): T {
  const copy = (it: unknown): unknown => {
    if (typeof it === "function" && stubOf) return stubOf(it as Callback);
    if (it === null || (typeof it !== "object" && typeof it !== "function")) return it;
    if (Array.isArray(it)) return it.map(copy);
    if (it instanceof Uint8Array) return new Uint8Array(it);
    if (it instanceof Map) return new Map(copy([...it]) as [unknown, unknown][]);
    if (it instanceof Set) return new Set(copy([...it]) as unknown[]);
    if (ArrayBuffer.isView(it) || it instanceof ArrayBuffer || it instanceof Date) {
      return structuredClone(it);
    }
    const prototype = Object.getPrototypeOf(it);
    if (prototype !== null && prototype !== Object.prototype) {
      throw new TypeError(`Could not serialize object of type "${prototype.constructor.name}".`);
    }
    const fields: Record<string, unknown> = { ...it };
    for (const name in fields) fields[name] = copy(fields[name]);
    return fields;
  };
  return copy(value) as T;
}
