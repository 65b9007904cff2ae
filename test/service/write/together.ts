import { once } from "node:events";
import { connect } from "node:net";
import { authorization } from "../../support/client.ts";

/** Sends each tablet as a write of its own, so that all arrive at once, and gives the replies' bodies. */
export async function writeTogether(service, tablets) {
  return Promise.all((await sendTogether(service, tablets)).map(replyOn));
}

/** Gives the connection of each. */
export async function sendTogether(service, tablets) {
  const { hostname, port } = new URL(service.url);
  const sockets = tablets.map(() => connect(Number(port), hostname));
  await Promise.all(sockets.map((socket) => once(socket, "connect")));
  const requests = tablets.map((tablet) => {
    const body = JSON.stringify({ tablets: [tablet] });
    return (
      "POST /v1/write HTTP/1.1\r\nHost: localhost\r\n" +
      `Authorization: ${authorization({ user: "root", password: "root" })}\r\n` +
      `Content-Length: ${body.length}\r\n\r\n${body}`
    );
  });
  // While it is stopped, the server cannot answer the first before the last has been sent.
  await service.whileStopped(() =>
    Promise.all(
      sockets.map((socket, at) => new Promise((sent) => socket.write(requests[at], sent))),
    ),
  );
  return sockets;
}

export async function replyOn(socket) {
  let text = "";
  for await (const piece of socket) {
    text += piece;
    if (text.endsWith("}")) break;
  }
  return JSON.parse(text.slice(text.indexOf("\r\n\r\n")));
}
