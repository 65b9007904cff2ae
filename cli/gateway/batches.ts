import type { Message, Publish, Verdict } from "../../formats/gather/contract.ts";
import type { Api } from "./deployment.ts";

/** Sends a gatherer's batches to `path`, with what `fieldsOf` gives beside each payload. */
export function publishTo<M extends Message>(
  api: Api,
  path: string,
  fieldsOf: (message: M) => Omit<M, "payload">,
): Publish<M> {
  return async (given) => {
    const shares = given.map(({ messages, ...share }) => ({
      ...share,
      messages: messages.map((message) => ({
        ...fieldsOf(message),
        payload: Buffer.from(message.payload).toString("base64"),
      })),
    }));
    const body = Buffer.from(JSON.stringify({ shares }));
    const { verdicts } = await api.json<{ verdicts?: Verdict[] }>({ method: "POST", path, body });
    if (verdicts?.length === shares.length) return verdicts;
    throw new Error("The reply does not answer the batch.");
  };
}
