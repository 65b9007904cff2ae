/** The product, with the one address that kept pipes name led to this run's recorder. */
import { env } from "cloudflare:workers";
import { wrap } from "../support/worker/scope.ts";
import { RECEIVER } from "./notes.ts";

export * from "../../workers/index.ts";
export { default } from "../../workers/index.ts";

wrap(globalThis, "fetch", (send, url: string, init: RequestInit) => {
  if (!url.startsWith(`${RECEIVER}/`)) throw new Error(`A kept release calls only ${RECEIVER}.`);
  return send(Reflect.get(env, "HARNESS_RECEIVER") + url.slice(RECEIVER.length), init);
});
