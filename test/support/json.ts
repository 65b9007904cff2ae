/** JSON that keeps all 64 bits of an integer. It shares no code with the product that it checks. */

const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d+(?:\.\d+)?(?:[eE][+-]?\d+)?/g;
/** No 64-bit integer has more digits; a longer one is a double that was written out in full. */
const LONG_INTEGER = /^-?\d{16,19}$/;
const MARK = "$bigint:5f0c9e:";
const MARKED = /"\$bigint:5f0c9e:(-?\d+)"/g;

/** Integers beyond 2^53 come back as bigint, and all other numbers as number. */
export function parseJson(text: string): unknown {
  if (!/\d{16}/.test(text)) return JSON.parse(text);
  const marked = text.replace(STRING_OR_NUMBER, (token) =>
    LONG_INTEGER.test(token) && !Number.isSafeInteger(Number(token)) ? `"${MARK}${token}"` : token,
  );
  return JSON.parse(marked, (_, value) =>
    typeof value === "string" && value.startsWith(MARK) ? BigInt(value.slice(MARK.length)) : value,
  );
}

/** A bigint is written as a number with every digit. */
export function stringifyJson(value: unknown): string {
  return JSON.stringify(value, (_, each) =>
    typeof each === "bigint" ? `${MARK}${each}` : each,
  ).replace(MARKED, "$1");
}
