import { settingsOf } from "../../core/settings.ts";
import {
  type RestingStream,
  type StreamTerms,
  WriteStreams,
} from "../../formats/write-stream/streams.ts";
import { bufferRoom } from "../../platform/budget.ts";
import type { Env } from "../../platform/env.ts";
import { writeBodies } from "../../service/gather/bodies.ts";
import { type Connect, Hub } from "./hub.ts";

/** The WebSockets of write streams. */
export class WriteHub extends Hub<StreamTerms, RestingStream> {
  readonly #streams = new WriteStreams(
    (shares) => writeBodies({ env: this.env }, "/v1/write/stream", shares),
    settingsOf(this.env).streamGatherMs,
    bufferRoom(),
  );

  protected readonly onConnect: Connect<StreamTerms, RestingStream> = (socket, terms, resting) =>
    this.#streams.open(socket, terms, resting);

  constructor(ctx: DurableObjectState, env: Env) {
    super(ctx, env);
    // The runtime answers, so a ping wakes nothing.
    ctx.setWebSocketAutoResponse(new WebSocketRequestResponsePair("ping", "pong"));
  }
}
