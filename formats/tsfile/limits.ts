/** IoTDB ends a page at this many rows, or at this many bytes of text, whichever comes first. */
export const PAGE_ROWS = 10_000;
export const PAGE_TEXT_BYTES = 64 * 1024;
/** IoTDB's fan-out of an index node. */
export const INDEX_NODE_ENTRIES = 256;

/** A page is decoded whole. This is a hundred times IoTDB's default and 8 MiB of doubles. */
export const PAGE_ROWS_MAX = 1024 * 1024;
/** Bounds what one page, index node or footer can make a reader allocate. */
export const RECORD_BYTES_MAX = 32 * 1024 * 1024;
/** Bounds a chunk group that is read whole. `readTablets` streams and has no such bound. */
export const GROUP_CELLS_MAX = 32 * 1024 * 1024;
/** Enough for four billion entries at the least fan-out, which is two. */
export const INDEX_DEPTH_MAX = 32;
