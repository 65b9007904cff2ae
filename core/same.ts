/** Whether two pieces of plain JSON are equal, whatever the order of their members. */
export function isSame(a: object, b: object): boolean {
  const sorted = (_: string, value: unknown): unknown =>
    value?.constructor === Object
      ? Object.entries(value)
          .filter(([, it]) => it !== undefined)
          .sort(([x], [y]) => (x < y ? -1 : 1))
      : value;
  return JSON.stringify(a, sorted) === JSON.stringify(b, sorted);
}
