const IPV6_GROUPS = 8;
/** A site is given at least a /64, and may send from any address in it. */
const NETWORK_GROUPS = 4;
const ADDRESS_CHARACTERS_MAX = 64;

/** One text for all the addresses that one sender can be expected to have. */
export function networkOf(given: string): string {
  const address = given.slice(0, ADDRESS_CHARACTERS_MAX);
  const ipv4 = /(?:^|:)(\d+\.\d+\.\d+\.\d+)(?::\d+)?$/.exec(address);
  if (ipv4) return ipv4[1];
  const [head, tail = []] = address
    .replace(/^\[|\].*/g, "")
    .split("::")
    .map((part) => part.split(":").filter((group) => group !== ""));
  const zeros = Array<string>(Math.max(0, IPV6_GROUPS - head.length - tail.length)).fill("0");
  return [...head, ...zeros, ...tail]
    .slice(0, NETWORK_GROUPS)
    .map((group) => group.toLowerCase().replace(/^0+(?=.)/, ""))
    .join(":");
}
