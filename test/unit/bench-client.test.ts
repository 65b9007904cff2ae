import { subscribe, unsubscribe } from "node:diagnostics_channel";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo, Socket } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { HttpClient } from "../../bench/support/http.ts";

test("the benchmark's client does not repeat a request whose reply has begun", async () => {
  const paths: unknown[] = [];
  let answering: Socket | undefined;
  const server = createServer(({ url, socket }, reply) => {
    if (paths.push(url) !== 2) return void reply.end();
    answering = socket;
    reply.write("half");
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  const client = new HttpClient(`http://127.0.0.1:${(server.address() as AddressInfo).port}`);
  const reset = () => void setImmediate(() => answering?.resetAndDestroy());
  onTestFinished(() => {
    unsubscribe("http.client.response.finish", reset);
    client.close();
    server.close();
  });
  await client.send("POST", "/first");
  // Node tells this channel when the head of a reply has arrived.
  subscribe("http.client.response.finish", reset);
  await expect(client.send("POST", "/second")).rejects.toThrow("POST /second failed");
  expect(paths).toEqual(["/first", "/second"]);
});
