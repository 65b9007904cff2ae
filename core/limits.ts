import { assert } from "./errors.ts";

export const KIB = 1024;
export const MIB = 1024 * KIB;

/** Cloudflare's ceiling on one row in a SQLite Durable Object. */
export const SQLITE_ROW_BYTES_MAX = 2_000_000;
/** Cloudflare's ceiling on the arguments or the result of one call between objects. */
export const RPC_BYTES_MAX = 32 * MIB;

/** A request body, also after decompression. IoTDB's REST service has the same ceiling. */
export const BODY_BYTES_MAX = 16 * MIB;
/** The bodies that one isolate works on at once. Each is held twice, as it came and as parsed. */
export const BODIES_BYTES_MAX = 3 * BODY_BYTES_MAX;
/** The binary form of one write. A region takes its share in one call and one transaction. */
export const WRITE_BYTES_MAX = 24 * MIB;
/** The tablets of one log entry, which is one stored row. A larger write becomes several. */
export const ENTRY_BYTES_MAX = MIB;
/** Room for an entry's header beside its tablets. */
export const ENTRY_HEADER_BYTES_MAX = 512 * KIB;
/** What one read of the log returns, unless a single entry is larger. */
export const READ_BYTES_MAX = 4 * MIB;
/** Unflushed log at which a region flushes, and the most that one flush takes in. */
export const FLUSH_BYTES = 8 * MIB;
/** What prefetch, flush and compaction may hold together in one 128 MB isolate. */
export const ISOLATE_BUDGET_BYTES = 64 * MIB;

export const COLUMNS_MAX = 10_000;
export const NAME_CHARACTERS_MAX = 255;
export const PATH_CHARACTERS_MAX = 2048;
export const PATH_NODES_MAX = 64;
export const REGIONS_PER_DATABASE_MAX = 256;

assert(ENTRY_BYTES_MAX + ENTRY_HEADER_BYTES_MAX <= SQLITE_ROW_BYTES_MAX, "an entry fits a row");
assert(WRITE_BYTES_MAX + 4 * MIB <= RPC_BYTES_MAX, "a write and its envelope fit one call");
