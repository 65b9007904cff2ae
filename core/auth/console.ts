/**
 * The console sends its own origin in this header, and its cookie counts only beside it. No form,
 * link or WebSocket can set a header, and another site's script cannot send one with cookies.
 */
export const CONSOLE_HEADER = "Headrace-Console";
