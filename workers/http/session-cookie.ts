import type { Context } from "hono";
import { generateCookie, getCookie } from "hono/cookie";
import { CONSOLE_HEADER } from "../../core/auth/console.ts";
import { fail } from "../../core/errors.ts";
import { SESSION_MS } from "../../core/limits.ts";

interface Cookie {
  readonly name: string;
  readonly secure: boolean;
}

/**
 * Browsers share cookies among a host's ports, so each port has a name of its own. The page says
 * where it is, since behind a proxy the request's own address has another scheme and port.
 */
function cookieOf({ req }: Context): Cookie {
  const origin = req.header(CONSOLE_HEADER) ?? "";
  const [, scheme, port] = /^(https?):\/\/[^/]+?(?::(\d+))?$/.exec(origin) ?? [];
  const isOwnPage =
    scheme !== undefined &&
    (req.header("Origin") ?? origin) === origin &&
    (req.header("Sec-Fetch-Site") ?? "same-origin") === "same-origin";
  if (!isOwnPage) {
    fail(
      "PERMISSION_DENIED",
      "Only the console's own page may use a session. Send a password or a token instead.",
    );
  }
  const secure = scheme === "https" || req.url.startsWith("https:");
  return { name: `${secure ? "__Host-" : ""}headrace-session${port ? `-${port}` : ""}`, secure };
}

/** The secret of the session that a request relies on. Null if it relies on none. */
export function sessionCookieOf(context: Context): string | null {
  const { req } = context;
  if (req.header("Authorization") !== undefined || !req.header(CONSOLE_HEADER)) return null;
  return getCookie(context, cookieOf(context).name) ?? null;
}

/** Sets the cookie to what `change` gives, or removes it for null. */
export async function sessionCookieReply(
  context: Context,
  change: () => Promise<string | null>,
): Promise<Response> {
  const { name, secure } = cookieOf(context);
  const secret = await change();
  const cookie = generateCookie(name, secret ?? "", {
    path: "/",
    httpOnly: true,
    sameSite: "Strict",
    secure,
    maxAge: secret === null ? 0 : SESSION_MS / 1000,
  });
  return Response.json({}, { headers: { "Set-Cookie": cookie, "Cache-Control": "no-store" } });
}
