import { OpenAPIHono } from "@hono/zod-openapi";
import { cors } from "hono/cors";
import { fail, quoted } from "../core/errors.ts";
import { version } from "../package.json";
import { requireRootPassword } from "../service/accounts/authenticate.ts";
import { asExpected, withCause } from "../service/caller.ts";
import { grafanaRoutes } from "./grafana/routes.ts";
import { nativeError } from "./http/errors.ts";
import { observeRequest, REQUEST_ID_HEADER } from "./http/request-log.ts";
import type { App } from "./http/route.ts";
import { influxRoutes } from "./influx/routes.ts";
import { iotdbRoutes } from "./iotdb/routes.ts";
import { mqttRoutes } from "./mqtt/routes.ts";
import { tokenRoutes } from "./native/accounts.ts";
import { backupRoutes } from "./native/backup.ts";
import { connectionRoutes } from "./native/connections.ts";
import { consoleRoutes } from "./native/console.ts";
import { dataRoutes } from "./native/data.ts";
import { discoveryRoutes } from "./native/discovery.ts";
import { gatheredWriteRoutes } from "./native/gathered-writes.ts";
import { inboundRoutes } from "./native/inbound.ts";
import { pipeRoutes, replicationRoutes } from "./native/pipes.ts";
import { sqlRoute } from "./native/sql.ts";
import { regionRoutes, rejectionRoutes } from "./native/status.ts";
import { subscriptionRoutes } from "./native/subscriptions.ts";
import { fileRoutes, transferRoutes } from "./native/transfer.ts";
import { verifyRoutes } from "./native/verify.ts";
import { metricsRoutes } from "./prometheus/routes.ts";

export const app: App = new OpenAPIHono();

app.use(observeRequest);

// Any page may call, with credentials that it sets itself. Never allow `credentials` here: that
// would let other sites use the console's cookie.
const allowBrowsers = cors({ exposeHeaders: ["Retry-After", REQUEST_ID_HEADER], maxAge: 86_400 });
app.use((context, next) => (context.req.header("Origin") ? allowBrowsers(context, next) : next()));

for (const addRoutes of [
  dataRoutes,
  gatheredWriteRoutes,
  sqlRoute,
  // Before IoTDB's, whose /ping it adds to.
  influxRoutes,
  iotdbRoutes,
  grafanaRoutes,
  mqttRoutes,
  regionRoutes,
  fileRoutes,
  subscriptionRoutes,
  pipeRoutes,
  replicationRoutes,
  inboundRoutes,
  discoveryRoutes,
  transferRoutes,
  verifyRoutes,
  backupRoutes,
  tokenRoutes,
  metricsRoutes,
  rejectionRoutes,
  connectionRoutes,
  consoleRoutes,
]) {
  addRoutes(app);
}

app.openAPIRegistry.registerComponent("securitySchemes", "basic", {
  type: "http",
  scheme: "basic",
});
app.openAPIRegistry.registerComponent("securitySchemes", "bearer", {
  type: "http",
  scheme: "bearer",
});
app.doc31("/openapi.json", { openapi: "3.1.0", info: { title: "Headrace", version } });

app.notFound(({ req, env }) => {
  requireRootPassword(env);
  fail(
    "ROUTE_NOT_FOUND",
    `There is no route ${req.method} ${quoted(req.path)}. GET /openapi.json lists them.`,
  );
});

app.onError(async (error, { env }) => nativeError(await withCause(env, asExpected(error))));
