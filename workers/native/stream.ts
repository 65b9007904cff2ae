import type { z } from "zod";
import { fail, messageOf, type Outcome, unwrap } from "../../core/errors.ts";
import { STREAM_HEADER } from "../../delivery/subscriptions/contract.ts";
import { type STREAM_OPTIONS, streamRequest } from "../../service/subscriptions/manage.ts";
import { Subscription } from "../../service/subscriptions/subscription.ts";
import type { Call } from "../http/route.ts";
import { isUpgrade, switchProtocols } from "../http/sockets.ts";

/** Hands the socket to the group, which keeps it. */
export async function openStream(
  call: Call<undefined, z.infer<typeof STREAM_OPTIONS>>,
): Promise<Response> {
  const { env, context } = call;
  const subscription = await Subscription.open(call, call.param("group"), call.param("topic"));
  if (!isUpgrade(context)) {
    fail("INVALID_REQUEST", "A stream is a WebSocket. Connect with one, or use POST .../poll.");
  }
  const request = await streamRequest(call, subscription, call.credentials(), call.query);
  const response = await env.CONSUMER_GROUP.getByName(subscription.view.reader.group)
    .fetch("https://group/stream", {
      headers: {
        Upgrade: "websocket",
        [STREAM_HEADER]: encodeURIComponent(JSON.stringify(request)),
      },
    })
    .catch((error) =>
      fail("UNAVAILABLE", `The group is restarting: ${messageOf(error)} Try again.`),
    );
  const webSocket = response.webSocket ?? unwrap(await response.json<Outcome<never>>());
  return switchProtocols(context, webSocket);
}
