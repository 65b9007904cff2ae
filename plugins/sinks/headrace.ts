import type { AttributeReader } from "../../core/attributes/reader.ts";
import { assert, type ErrorCode, quoted } from "../../core/errors.ts";
import { CONVERSION_KEY } from "../../core/write/conform.ts";
import {
  BATCH_TYPE,
  DEPTH_HEADER,
  encodeBatch,
  type ReplicatedEvent,
  readAcknowledgement,
} from "../../formats/batch.ts";
import { type Bindings, pluginBinding } from "../bindings.ts";
import {
  basicCredentials,
  Endpoint,
  type EndpointOptions,
  excerptOf,
  isHeaderValue,
  loginIn,
  type Reply,
  timeoutOf,
} from "./endpoint.ts";
import type { PipeEvent, SinkError, SinkFactory } from "./sink.ts";

const ROUTE = "/v1/replicate";
const USER_KEYS = ["user", "username"];
/** The two deployments do not fit together. That would be said of every batch, so none is parked. */
const MISFITS: readonly ErrorCode[] = ["PRECISION_MISMATCH", "NOT_SUPPORTED"];
const UNAUTHORIZED = 401;

interface Answer {
  readonly events?: unknown;
  readonly error?: { readonly code?: ErrorCode; readonly message?: unknown };
}

function targetOf(
  attributes: AttributeReader,
  env: Bindings,
): Pick<EndpointOptions, "url" | "name" | "fetcher"> {
  const key = attributes.spelling(["url", "binding"]);
  if (key === null) attributes.refuse("url", 'is required, or else "binding"');
  if (attributes.has("binding")) {
    const binding = attributes.required("binding").trim();
    return {
      // A service binding goes to its Worker whatever the host.
      url: new URL(ROUTE, "https://headrace.invalid"),
      name: `The binding ${quoted(binding)}`,
      fetcher: pluginBinding(env, "service", binding, key),
    };
  }
  const url = attributes.httpUrl("url");
  const base = url.pathname.replace(/\/+$/, "");
  url.pathname = base.endsWith(ROUTE) ? base : base + ROUTE;
  return { url, name: url.host };
}

function credentialsOf(
  attributes: AttributeReader,
  url: URL,
): { authorization: string; secrets: string[] } {
  const hasLogin = [attributes.has(USER_KEYS), attributes.has("password")].includes(true);
  if (attributes.has("token")) {
    const token = attributes.required("token").trim();
    if (!isHeaderValue(token)) attributes.refuse("token", "must be printable ASCII");
    if (hasLogin) attributes.warn('With a "token", "user" and "password" have no effect.');
    return { authorization: `Bearer ${token}`, secrets: [token] };
  }
  // The defaults are those of IoTDB's sinks, and of a deployment on loopback.
  const fallback = loginIn(url) ?? { user: "root", password: "root" };
  const user = attributes.text(USER_KEYS) ?? fallback.user;
  const password = attributes.text("password") ?? fallback.password;
  if (user.includes(":")) attributes.refuse(USER_KEYS, "may not hold a colon");
  const encoded = basicCredentials(user, password);
  // The user's name is no secret, even if the password is the same.
  const secrets = password === user ? [encoded] : [encoded, password];
  return { authorization: `Basic ${encoded}`, secrets };
}

function answerIn({ text }: Reply): Answer {
  try {
    return JSON.parse(text) ?? {};
  } catch {
    return {};
  }
}

/** Null when the reply is not a deployment's own error, but perhaps a proxy's. */
function failureIn(endpoint: Endpoint, reply: Reply): SinkError | null {
  const { error } = answerIn(reply);
  if (!error?.code || typeof error.message !== "string") return null;
  const text = `${error.code}: ${error.message}`;
  const failure = endpoint.failure({ ...reply, text });
  if (reply.status === UNAUTHORIZED) return failure;
  // Past the login, a deployment speaks only of the events, whose names may equal any password.
  const kind = MISFITS.includes(error.code) ? "outage" : failure.kind;
  return endpoint.error(reply, kind, excerptOf(text));
}

function replicated(event: PipeEvent): ReplicatedEvent {
  assert(event.type !== "file", "headrace-sink takes no files");
  return event;
}

/** Sends to another deployment, tablets as they stand in the log. */
export const headraceSink: SinkFactory = {
  identifier: "headrace-sink",
  aliases: ["headrace-connector"],
  takesStamps: true,
  configure(attributes, { env }) {
    const target = targetOf(attributes, env);
    if (!attributes.boolean(CONVERSION_KEY, true))
      target.url.searchParams.set("conversion", "none");
    const { authorization, secrets } = credentialsOf(attributes, target.url);
    const endpoint = new Endpoint({ ...target, secrets, timeoutMs: timeoutOf(attributes) });
    const headers = { Authorization: authorization, "Content-Type": BATCH_TYPE };
    return {
      takesFiles: false,
      spares: true,
      open: ({ precision, callDepth }) => ({
        async send({ stream, nonce, sending, events }) {
          const post = (sent: readonly PipeEvent[]): Promise<Reply> =>
            endpoint.post(
              new Headers({ ...headers, [DEPTH_HEADER]: String(callDepth?.value ?? 0) }),
              encodeBatch({ precision, stream, nonce, sending, events: sent.map(replicated) }),
            );
          const reply = await post(events);
          const answer = answerIn(reply);
          const taken = reply.status === 200 && readAcknowledgement(answer, events.length);
          if (taken) return taken;
          if (reply.status < 300) {
            // A login page or a catch-all route says 200 too, and has stored nothing.
            const text = "That is not a Headrace deployment's reply. Check the URL.";
            throw endpoint.error(reply, "outage", text);
          }
          const failure = failureIn(endpoint, reply) ?? endpoint.failure(reply);
          // INVALID_REQUEST is also what a deployment says of a body that it cannot read at all.
          const isExplained = (answer.error?.code ?? "INVALID_REQUEST") !== "INVALID_REQUEST";
          throw isExplained ? failure : endpoint.unconfirmed(failure, reply, () => post([]));
        },
        close: async () => {},
      }),
    };
  },
};
