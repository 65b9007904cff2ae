import { type OpenAPIHono, type RouteConfig, z } from "@hono/zod-openapi";
import type { Context } from "hono";
import { checkZone } from "../../core/zone.ts";
import { parseJson } from "../../formats/json/parse.ts";
import { stringifyJson } from "../../formats/json/stringify.ts";
import { plainUtf8 } from "../../formats/text/encoding.ts";
import type { Env } from "../../platform/env.ts";
import { authenticate, type Credentials } from "../../service/accounts/authenticate.ts";
import { resumeSession } from "../../service/accounts/sessions.ts";
import { type Caller, type Connection, checked, type Schema } from "../../service/caller.ts";
import { type Attempt, serve } from "../../service/write/rejections.ts";
import { readBody, releaseBody } from "./body.ts";
import {
  addressOf,
  clientOf,
  credentialsOf,
  refuseMissingCredentials,
  reporterOf,
} from "./client.ts";
import { isInsert } from "./refused-writes.ts";
import { sessionCookieOf } from "./session-cookie.ts";
import { WRITE_ID_HEADERS } from "./write-id.ts";

export type App = OpenAPIHono<{ Bindings: Env }>;

/** One authenticated request. */
export interface Call<Body = undefined, Query = undefined> extends Caller {
  readonly context: Context<{ Bindings: Env }>;
  readonly body: Body;
  /** The bytes that `body` was parsed from. */
  readonly bytes: Uint8Array;
  readonly query: Query;
  param(name: string): string;
  /**
   * Those that were checked, for whatever is to outlast the request. Never read them from the request
   * again, which may carry others too. A console's session has none, and is refused.
   */
  credentials(): Credentials;
}

export interface RouteSpec<Body, Query> {
  readonly method: "get" | "post" | "put" | "patch" | "delete";
  /** In OpenAPI's spelling: `/v1/pipes/{name}`. */
  readonly path: string;
  readonly summary: string;
  /** A JSON body, parsed and checked whatever its Content-Type. An empty one is `{}`. */
  readonly body?: Schema<Body>;
  /**
   * Instead of `body`: the content types of data that the handler reads by itself. What such a
   * route refuses is listed as a refused write.
   */
  readonly reads?: Readonly<Record<string, z.ZodType>>;
  /** Its body has a statement under `sql`. If that is an INSERT, its refusal is listed too. */
  readonly mayInsert?: boolean;
  /** It is called only in order to write, so its refusal is listed too; false if it never writes. */
  readonly servesWrites?: boolean;
  /** It knows a repeat by the headers of `write-id.ts`, as every route that `mayInsert` does. */
  readonly takesWriteId?: boolean;
  readonly query?: Schema<Query> & z.ZodObject;
  readonly reply?: z.ZodType;
  /** For routes that take credentials in other ways than the Authorization header's two. */
  readonly credentials?: (context: Context) => Credentials;
}

export const BYTES = z.string().openapi({ format: "binary" });
const NO_BYTES = new Uint8Array(0);
const ERROR = z
  .object({ error: z.object({ code: z.string(), message: z.string(), retryable: z.boolean() }) })
  .openapi("Error");

/**
 * Adds a route and its description. Every route is made here, so none can lack authentication, but
 * for MQTT's, whose connections log in one by one. A handler gives a Response, or a value to be sent as JSON.
 */
export function route<Body = undefined, Query = undefined>(
  app: App,
  spec: RouteSpec<Body, Query>,
  handle: (call: Call<Body, Query>) => Promise<unknown>,
): void {
  app.openAPIRegistry.registerPath(describe(spec));
  app.on(spec.method, spec.path.replaceAll(/\{(\w+)\}/g, ":$1"), (context) => {
    const { env, req } = context;
    let bytes: Uint8Array | undefined;
    const attempt: Attempt = {
      env,
      route: spec.path,
      waitUntil: (work) => context.executionCtx.waitUntil(work),
      sender: () => ({ address: addressOf(context), agent: req.header("User-Agent") }),
      isWrite: () =>
        (spec.servesWrites ?? spec.reads !== undefined) ||
        (spec.mayInsert === true && isInsert(req.raw, bytes)),
    };
    const answer = async (): Promise<Response> => {
      const cookie = sessionCookieOf(context);
      if (cookie !== null) attempt.principal = await resumeSession(env, cookie);
      else {
        attempt.credentials =
          spec.credentials?.(context) ?? credentialsOf(req.header("Authorization"));
        attempt.principal = await authenticate(env, attempt.credentials, clientOf(context));
      }
      bytes = spec.body ? await readBody(req.raw) : NO_BYTES;
      const result = await handle({
        env,
        principal: attempt.principal,
        context,
        bytes,
        body: (spec.body &&
          checked(spec.body, bytes.length > 0 ? parseJson(plainUtf8(bytes)) : {}, "body")) as Body,
        query: (spec.query && checked(spec.query, req.query(), "query")) as Query,
        param: (name) => req.param(name) ?? "",
        credentials: () => attempt.credentials ?? refuseMissingCredentials(),
      });
      return result instanceof Response ? result : jsonResponse(stringifyJson(result ?? {}));
    };
    return serve(attempt, answer).finally(() => releaseBody(req.raw));
  });
}

export function connectionOf({ env, context, credentials }: Call<unknown, unknown>): Connection {
  return {
    signal: context.req.raw.signal,
    waitUntil: reporterOf(context).waitUntil,
    reauthenticate() {
      const cookie = sessionCookieOf(context);
      return cookie === null
        ? authenticate(env, credentials(), clientOf(context))
        : resumeSession(env, cookie);
    },
  };
}

export function jsonResponse(json: string | ReadableStream<Uint8Array>): Response {
  return new Response(json, { headers: { "Content-Type": "application/json" } });
}

/** The time zone of a statement: the one `given` in its body, or else that of the header. */
export function zoneOf(
  { context }: Call<unknown, unknown>,
  given?: string | null,
): string | undefined {
  const zone = given ?? context.req.header("Time-Zone");
  return zone === undefined ? undefined : checkZone(zone);
}

export const INT64_QUERY = z.object({ int64: z.enum(["number", "string"]).default("number") });

export function describe({
  method,
  path,
  summary,
  body,
  reads,
  mayInsert,
  takesWriteId = mayInsert,
  query,
  reply,
}: RouteSpec<unknown, unknown>): RouteConfig {
  const contentOf = (
    types: Readonly<Record<string, z.ZodType>>,
  ): Record<string, { schema: z.ZodType }> =>
    Object.fromEntries(Object.entries(types).map(([type, schema]) => [type, { schema }]));
  const names = Array.from(path.matchAll(/\{(\w+)\}/g), ([, name]) => [name, z.string()]);
  const accepted = reads ?? (body && { "application/json": body });
  const replyType = reply === BYTES ? "application/octet-stream" : "application/json";
  return {
    method,
    path,
    summary,
    security: [{ basic: [] }, { bearer: [] }],
    request: {
      params: z.object(Object.fromEntries(names)),
      query,
      headers: takesWriteId ? WRITE_ID_HEADERS : undefined,
      body: accepted && { content: contentOf(accepted) },
    },
    responses: {
      200: { description: "Success", content: contentOf({ [replyType]: reply ?? z.object({}) }) },
      default: { description: "Failure", content: contentOf({ "application/json": ERROR }) },
    },
  };
}
