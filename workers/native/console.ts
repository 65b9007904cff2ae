import { z } from "@hono/zod-openapi";
import { etag } from "hono/etag";
import script from "../../.cache/console/main.js.txt";
import style from "../../.cache/console/style.css.txt";
import { PRECISIONS } from "../../core/time.ts";
import { version } from "../../package.json";
import { describeCaller } from "../../service/accounts/authenticate.ts";
import { closeSession, openSession } from "../../service/accounts/sessions.ts";
import { type App, route } from "../http/route.ts";
import { sessionCookieReply } from "../http/session-cookie.ts";

const PAGE = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Headrace</title>
<link rel="icon" href="/console/icon.svg">
<link rel="stylesheet" href="/console/style.css">
<script type="module" src="/console/main.js"></script>
<div id="app"></div>
<noscript>The Headrace console needs JavaScript. The API is described at /openapi.json.</noscript>
</html>
`;

const ICON = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 32 32">
<rect width="32" height="32" rx="8" fill="#0b7285"/>
<path d="M6 16h20M6 16c11 0 8-7 20-7M6 16c11 0 8 7 20 7" fill="none" stroke="#fff" stroke-width="2.4" stroke-linecap="round"/>
</svg>
`;

const FILES = [
  ["/", "text/html", PAGE],
  ["/console/main.js", "text/javascript", script],
  ["/console/style.css", "text/css", style],
  ["/console/icon.svg", "image/svg+xml", ICON],
];

/** With trusted types required and no policy allowed, no text can become markup even by a bug. */
const POLICY = [
  "default-src 'none'",
  ...["script", "style", "img", "connect"].map((kind) => `${kind}-src 'self'`),
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  "require-trusted-types-for 'script'",
  "trusted-types 'none'",
];

const HEADERS = {
  "Content-Security-Policy": POLICY.join("; "),
  "X-Content-Type-Options": "nosniff",
  "Referrer-Policy": "no-referrer",
  "Cache-Control": "no-cache",
};

export function consoleRoutes(app: App): void {
  // These hold no data, and so need no login.
  for (const [path, type, text] of FILES) {
    const headers = { ...HEADERS, "Content-Type": `${type}; charset=utf-8` };
    app.get(path, etag(), () => new Response(text, { headers }));
  }

  route(
    app,
    {
      method: "get",
      path: "/v1/session",
      summary: "Whom these credentials name, and what a client must know of the deployment",
      reply: z.object({
        user: z.string(),
        system: z.boolean(),
        security: z.boolean(),
        precision: z.enum(PRECISIONS),
        version: z.string(),
      }),
    },
    async (call) => ({ ...describeCaller(call), version }),
  );

  route(
    app,
    {
      method: "post",
      path: "/v1/session",
      summary: "Log a console in: trade these credentials for a cookie",
    },
    ({ env, context, credentials }) =>
      sessionCookieReply(context, () => openSession(env, credentials())),
  );

  route(
    app,
    { method: "delete", path: "/v1/session", summary: "Log a console out, and end its cookie" },
    (call) => sessionCookieReply(call.context, () => closeSession(call).then(() => null)),
  );
}
