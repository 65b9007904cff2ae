/** The command shares the sink and TsFile code, whose neighbours name these types. It uses none. */
type D1Database = import("@cloudflare/workers-types/index.ts").D1Database;
type Fetcher = import("@cloudflare/workers-types/index.ts").Fetcher;
type Hyperdrive = import("@cloudflare/workers-types/index.ts").Hyperdrive;
type R2Bucket = import("@cloudflare/workers-types/index.ts").R2Bucket;
