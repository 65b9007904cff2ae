/**
 * Lists refused writes with their sender, so that an operator can find the device at fault.
 */

import { AsyncLocalStorage } from "node:async_hooks";
import { hasCommon } from "../../core/auth/checks.ts";
import type { Principal } from "../../core/auth/grants.ts";
import { userNameOf } from "../../core/auth/grants.ts";
import { type ErrorCode, type HeadraceError, quoted } from "../../core/errors.ts";
import { NAME_CHARACTERS_MAX } from "../../core/limits.ts";
import { NAMED_DEVICES_MAX, type Rejection } from "../../core/rejections.ts";
import type { ExpiredRows } from "../../core/write/plan.ts";
import type { ParsedLines } from "../../formats/line-protocol/parse.ts";
import type { Env } from "../../platform/env.ts";
import { requestIds, withoutSecrets } from "../../platform/log.ts";
import type { Credentials } from "../accounts/authenticate.ts";
import { asExpected, type Caller } from "../caller.ts";
import { type Reporter, readJournal, report } from "./journal.ts";

/** One request of any protocol, and how far it has got. */
export interface Attempt extends Reporter {
  /** The route or the call by name. Unlike a URL, that holds no password. */
  readonly route: string;
  sender(): { address: string | null; agent: string | undefined };
  /** Asked only once it has failed. */
  isWrite(): boolean | Promise<boolean>;
  credentials?: Credentials;
  principal?: Principal;
}

/** The request being served, so that rows left out deep inside it are listed with their sender. */
const attempts = new AsyncLocalStorage<Attempt>();

type Cause = Pick<Rejection, "message" | "device" | "column" | "badLines" | "expiredRows"> & {
  readonly code: ErrorCode;
};

/** The route under which a write-back-sink's refusals are listed, since it has no request. */
const WRITE_BACK_ROUTE = "write-back-sink";
const MESSAGE_CHARACTERS_MAX = 1000;
const HEADER_CHARACTERS_MAX = 200;
function clipped(text: string, max: number): string {
  return withoutSecrets(text.length > max ? `${text.slice(0, max)}…` : text);
}

function rejectionOf(
  { sender, route, credentials, principal }: Partial<Attempt>,
  { message, device, column, ...more }: Cause,
): Rejection {
  const short = (text: string | null | undefined): string | undefined =>
    clipped(text ?? "", HEADER_CHARACTERS_MAX) || undefined;
  const claimed = credentials && "user" in credentials ? credentials.user : "";
  const now = Date.now();
  return {
    firstAt: now,
    lastAt: now,
    count: 1,
    requestId: requestIds.getStore() ?? "",
    route: route ?? WRITE_BACK_ROUTE,
    user: principal?.id ?? (clipped(claimed, NAME_CHARACTERS_MAX) || null),
    authenticated: principal !== undefined,
    address: short(sender?.().address) ?? null,
    userAgent: short(sender?.().agent) ?? null,
    message: clipped(message, MESSAGE_CHARACTERS_MAX),
    device: short(device),
    column: short(column),
    ...more,
  };
}

/** Lists each device whose rows were left out of a write that was otherwise stored. */
export function noteExpired(env: Env, principal: Principal, { count, devices }: ExpiredRows): void {
  if (count === 0) return;
  const attempt = attempts.getStore();
  const rejections = Array.from(devices, ([device, { time, firstAlive, rows }]) =>
    rejectionOf(attempt ?? { principal }, {
      code: "OUTSIDE_TTL",
      message:
        `Rows of ${quoted(device)} were left out: the time ${time} has outlived the TTL, which ` +
        `keeps only ${firstAlive} and later. Check the device's clock and the unit of its times.`,
      device,
      expiredRows: rows,
    }),
  );
  report(attempt ?? { env }, { rejections, refused: { OUTSIDE_TTL: 1 } });
}

/** Serves one request. If it is a write, what is refused of it is listed, and the error thrown on. */
export async function serve<T>(attempt: Attempt, work: () => Promise<T>): Promise<T> {
  try {
    return await attempts.run(attempt, work);
  } catch (thrown) {
    const error = asExpected(thrown);
    if (error.code !== "NOT_CONFIGURED" && (await attempt.isWrite())) noteRefusal(attempt, error);
    throw thrown;
  }
}

/** Lists, under the present request's sender, a write that never got past a gateway. */
export function noteRefusedElsewhere(route: string, cause: Cause): void {
  const attempt = attempts.getStore();
  if (!attempt) return;
  report(attempt, {
    rejections: [rejectionOf({ ...attempt, route }, cause)],
    refused: { [cause.code]: 1 },
  });
}

export function noteRefusal(attempt: Attempt, { code, message, details }: HeadraceError): void {
  // A file's `column` is a position, which says little without the file.
  const named = [details?.device, details?.columnName ?? details?.column];
  const [device, column] = named.map((it) => it?.toString());
  const rejections = [rejectionOf(attempt, { code, message, device, column })];
  report(attempt, { rejections, refused: { [code]: 1 } });
}

/** Line protocol stores the good lines and answers for the bad ones, so it throws nothing. */
export function noteBadLines({ env, principal }: Caller, bad: ParsedLines["bad"]): void {
  if (bad.length === 0) return;
  const groups = new Map<string, Cause & { badLines: number }>();
  for (const { line, cause, code, device } of bad) {
    const key = `${code} ${device}`;
    const group = groups.get(key);
    if (group) group.badLines++;
    else if (groups.size < NAMED_DEVICES_MAX) {
      groups.set(key, { code, device, message: `Line ${line}: ${cause}`, badLines: 1 });
    }
  }
  const attempt = attempts.getStore();
  const rejections = Array.from(groups.values(), (it) => rejectionOf(attempt ?? { principal }, it));
  report(attempt ?? { env }, { rejections, refused: { [bad[0].code]: 1 } });
}

/** One's own, the newest first; with SYSTEM, all. */
export async function listRejections({ env, principal }: Caller): Promise<Rejection[]> {
  const { rejections } = await readJournal(env);
  const seesAll = hasCommon(principal, "SYSTEM");
  return rejections
    .filter(({ user, authenticated }) => seesAll || (authenticated && user === principal.id))
    .map((it) => (it.authenticated && it.user ? { ...it, user: userNameOf(it.user) } : it));
}
