/** Tells a refused write from other failures, and describes it for the journal. */

import type { Context } from "hono";
import type { Principal } from "../../core/auth/grants.ts";
import type { ErrorCode } from "../../core/errors.ts";
import { KIB, NAME_CHARACTERS_MAX } from "../../core/limits.ts";
import type { Rejection } from "../../core/rejections.ts";
import { withTimeout } from "../../durable-objects/common/async.ts";
import type { Env } from "../../durable-objects/common/env.ts";
import { requestIds, withoutSecrets } from "../../durable-objects/common/log.ts";
import type { Credentials } from "../authenticate.ts";
import { addressOf } from "../client.ts";
import { asExpected } from "../errors.ts";
import { report } from "./reports.ts";

/** How far a request had got. */
export interface Attempt {
  readonly context: Context<{ Bindings: Env }>;
  /** The route's path, which unlike the URL holds no password. */
  readonly path: string;
  /** Whether all that the route takes is data. */
  readonly isWriteRoute: boolean;
  credentials?: Credentials;
  principal?: Principal;
  bytes?: Uint8Array;
}

const MESSAGE_CHARACTERS_MAX = 1000;
const HEADER_CHARACTERS_MAX = 200;
const STATEMENT_ROUTE = /\/(sql|nonQuery)$/;
const INSERT = /"sql"\s*:\s*"(?:\s|\\[nrt])*insert\b/i;
/** Enough of a body to hold the first word of its statement. */
const PEEK_BYTES = 4 * KIB;
const PEEK_MS = 250;

function clipped(text: string, max: number): string {
  return withoutSecrets(text.length > max ? `${text.slice(0, max)}…` : text);
}

/** The first bytes of a body that nobody has read. It stays unread, for the runtime to drain. */
async function peek(request: Request): Promise<Uint8Array | undefined> {
  const reader = request.bodyUsed ? undefined : request.clone().body?.getReader();
  if (!reader) return undefined;
  const first = await withTimeout(reader.read(), PEEK_MS, "Reading the body").catch(() => null);
  reader.cancel().catch(() => {});
  return first?.value;
}

async function isWrite({ isWriteRoute, path, bytes, context }: Attempt): Promise<boolean> {
  if (isWriteRoute || !STATEMENT_ROUTE.test(path)) return isWriteRoute;
  const start = bytes ?? (await peek(context.req.raw));
  return INSERT.test(new TextDecoder().decode(start?.subarray(0, PEEK_BYTES)));
}

function record(
  { context, path, credentials, principal }: Attempt,
  { code, message, ...more }: Pick<Rejection, "message" | "badLines"> & { code: ErrorCode },
): void {
  const header = (name: string): string | null =>
    clipped(context.req.header(name) ?? "", HEADER_CHARACTERS_MAX) || null;
  const claimed = credentials && "user" in credentials ? credentials.user : "";
  const now = Date.now();
  const rejection: Rejection = {
    firstAt: now,
    lastAt: now,
    count: 1,
    requestId: requestIds.getStore() ?? "",
    route: path,
    user: principal?.id ?? (clipped(claimed, NAME_CHARACTERS_MAX) || null),
    authenticated: principal !== undefined,
    address: clipped(addressOf(context) ?? "", HEADER_CHARACTERS_MAX) || null,
    userAgent: header("User-Agent"),
    code,
    message: clipped(message, MESSAGE_CHARACTERS_MAX),
    ...more,
  };
  report(context, { rejections: [rejection], refused: { [code]: 1 } });
}

export async function noteError(attempt: Attempt, thrown: unknown): Promise<void> {
  const { code, message } = asExpected(thrown);
  if (code !== "NOT_CONFIGURED" && (await isWrite(attempt))) record(attempt, { code, message });
}

/** Line protocol stores the good lines and answers for the bad ones, so it throws nothing. */
export async function noteBadLines(attempt: Attempt, response: Response): Promise<void> {
  const reply = await response
    .clone()
    .json<{ error?: string; message?: string; dropped?: number }>();
  record(attempt, {
    code: response.status === 422 ? "TYPE_MISMATCH" : "INVALID_VALUE",
    message: String(reply.error ?? reply.message),
    badLines: reply.dropped,
  });
}
