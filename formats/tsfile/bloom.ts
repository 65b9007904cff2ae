import { type ByteWriter, utf8, viewOf } from "./bytes.ts";

// Java's reader skips any series that the filter rejects, so the hash must match its own bit for
// bit: MurmurHash3 x64 128 with sign-extended tail bytes, cut to the low word of the halves' sum.

const FALSE_POSITIVE_RATE = 0.05;
const BITS_MIN = 256;
const SEEDS = [5n, 7n, 11n, 19n, 31n];
const C1 = 0x87c37b91114253d5n;
const C2 = 0x4cf5ad432745937fn;

const u64 = (value: bigint): bigint => BigInt.asUintN(64, value);
const rotate = (value: bigint, by: bigint): bigint => u64(value << by) | (value >> (64n - by));
const mixFirst = (word: bigint): bigint => u64(rotate(u64(word * C1), 31n) * C2);
const mixSecond = (word: bigint): bigint => u64(rotate(u64(word * C2), 33n) * C1);

function avalanche(half: bigint): bigint {
  const once = u64((half ^ (half >> 33n)) * 0xff51afd7ed558ccdn);
  const twice = u64((once ^ (once >> 33n)) * 0xc4ceb9fe1a85ec53n);
  return twice ^ (twice >> 33n);
}

function tailWord(view: DataView, start: number): bigint {
  let word = 0n;
  for (let at = start; at < Math.min(start + 8, view.byteLength); at++) {
    word ^= BigInt(view.getInt8(at)) << BigInt(8 * (at - start));
  }
  return u64(word);
}

/** The bits that `key` sets in a filter of `size` bits. */
export function bloomBits(key: string, size: number): number[] {
  const view = viewOf(utf8(key));
  const tail = view.byteLength & ~15;
  const blocks: bigint[] = [];
  for (let at = 0; at < tail; at += 16) {
    blocks.push(mixFirst(view.getBigUint64(at, true)), mixSecond(view.getBigUint64(at + 8, true)));
  }
  const firstTail = mixFirst(tailWord(view, tail)) ^ BigInt(view.byteLength);
  const secondTail = mixSecond(tailWord(view, tail + 8)) ^ BigInt(view.byteLength);
  return SEEDS.map((seed) => {
    let first = seed;
    let second = seed;
    for (let at = 0; at < blocks.length; at += 2) {
      first = u64((rotate(first ^ blocks[at], 27n) + second) * 5n + 0x52dce729n);
      second = u64((rotate(second ^ blocks[at + 1], 31n) + first) * 5n + 0x38495ab5n);
    }
    second ^= secondTail;
    first = u64((first ^ firstTail) + second);
    second = avalanche(u64(second + first));
    first = avalanche(first) + second;
    second += first;
    const hash = Number(BigInt.asIntN(32, first + second));
    return hash === -(2 ** 31) ? 0 : Math.abs(hash) % size;
  });
}

export function writeBloomFilter(out: ByteWriter, keys: readonly string[]): void {
  const wanted = Math.trunc((-keys.length * Math.log(FALSE_POSITIVE_RATE)) / Math.LN2 ** 2) + 1;
  const size = Math.max(BITS_MIN, wanted);
  const filter = new Uint8Array(Math.ceil(size / 8));
  for (const key of keys)
    for (const bit of bloomBits(key, size)) filter[bit >>> 3] |= 1 << (bit & 7);
  // A length of zero would mean "no filter", after which readers disagree on what follows.
  const length = Math.max(1, filter.findLastIndex((byte) => byte !== 0) + 1);
  out.uvarint(length);
  out.bytes(filter.subarray(0, length));
  out.uvarint(size);
  out.uvarint(SEEDS.length);
}
