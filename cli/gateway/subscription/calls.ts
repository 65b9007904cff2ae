/** `pipeSubscribe`: hands each request to the connection's consumer. */
import { HeadraceError, withIotdbCode } from "../../../core/errors.ts";
import { OK } from "../../../formats/thrift/replies.ts";
import {
  commitReply,
  handshakeReply,
  topicsReply,
} from "../../../formats/thrift/subscription/replies.ts";
import {
  type ConsumerRequest,
  REQUEST,
  readConsumerRequest,
} from "../../../formats/thrift/subscription/requests.ts";
import type { Connection, Handlers } from "../thrift/connection.ts";
import { Consumer } from "./consumer.ts";

const VERSION = 1;
const NO_CONSUMER = 1909;
/** A consumer carries on after these, and gives up after any other. */
const MILD_CODES = {
  [REQUEST.handshake]: 1902,
  [REQUEST.heartbeat]: 1903,
  [REQUEST.poll]: 1904,
  [REQUEST.commit]: 1905,
  [REQUEST.close]: 1906,
  [REQUEST.subscribe]: 1907,
  [REQUEST.unsubscribe]: 1908,
  [REQUEST.seek]: 1913,
};

export function subscriptionCalls(connection: Connection): Handlers {
  let consumer: Consumer | null = null;

  async function shakeHands(
    attributes: Extract<ConsumerRequest, { kind: "handshake" }>["attributes"],
  ): Promise<Uint8Array> {
    const { api, dialect } = connection.session;
    await consumer?.vanish();
    const joining = new Consumer(api, dialect, attributes);
    consumer = joining;
    connection.ended.addEventListener("abort", () => joining.vanish());
    if (connection.peer.closed.aborted) await joining.vanish();
    // It may be back after a broken connection, and then polls without subscribing again.
    await joining.changeTopics();
    return handshakeReply(joining.name, joining.group);
  }

  async function answer(request: ConsumerRequest): Promise<Uint8Array[]> {
    const { socket } = connection.peer;
    if (request.kind === "handshake") return [await shakeHands(request.attributes)];
    const own = connection.session && consumer;
    if (!own)
      throw new HeadraceError("INVALID_REQUEST", "The consumer has not shaken hands.", {
        iotdbCode: NO_CONSUMER,
      });
    switch (request.kind) {
      case "poll":
        return own.poll(request);
      case "more":
        return [await own.more(request)];
      case "commit":
        return [commitReply(await own.commit(request))];
      case "seek":
        await own.seek(request);
        return [];
      case "close":
        consumer = null;
        await own.close();
        return [];
      default: {
        const topics = await own.changeTopics(
          "topics" in request ? { [request.kind]: request.topics } : {},
        );
        return [topicsReply(topics, socket.localAddress ?? "", socket.localPort ?? 0)];
      }
    }
  }

  return {
    async pipeSubscribe({ req: { type, body } }) {
      try {
        return {
          status: OK,
          version: VERSION,
          type: 0,
          body: await answer(readConsumerRequest(type, body)),
        };
      } catch (error) {
        const mayPass =
          error instanceof HeadraceError && (error.retryable || error.code === "INTERNAL");
        throw mayPass ? withIotdbCode(error, MILD_CODES[type]) : error;
      }
    },
  };
}
