/** The calls that open, describe and close a session. */
import { fail, quoted } from "../../../core/errors.ts";
import { GATEWAY_CONNECTIONS_MAX, THRIFT_FRAME_BYTES_MAX } from "../../../core/limits.ts";
import { isZone } from "../../../core/zone.ts";
import { OK } from "../../../formats/thrift/replies.ts";
import { PROTOCOL_V3 } from "../../../formats/thrift/service.ts";
import manifest from "../../../package.json" with { type: "json" };
import type { Login } from "../logins.ts";
import type { Connection, Handlers } from "./connection.ts";

const CODE = { incompatible: 201, badDialect: 205, badZone: 703 };

const THRIFT_BASED = 0;

let lastId = 0n;

/** For sessions, statements and queries. They mean something only on their own connection. */
export function nextId(): bigint {
  return ++lastId;
}

function checkedZone(zone: string): string {
  if (isZone(zone)) return zone;
  fail(
    "INVALID_REQUEST",
    `${quoted(zone)} is not a time zone. Give an offset such as +08:00, or a name such as Europe/Oslo.`,
    { iotdbCode: CODE.badZone },
  );
}

export function sessionCalls(connection: Connection): Handlers {
  return {
    async openSession({
      req: { client_protocol, username, password = "", zoneId, configuration = {} },
    }) {
      connection.end();
      if (client_protocol !== PROTOCOL_V3) {
        fail("NOT_SUPPORTED", "This client is too old. Use one of IoTDB 1.0 or later.", {
          iotdbCode: CODE.incompatible,
        });
      }
      const dialect = configuration.sql_dialect?.toLowerCase() ?? "tree";
      if (dialect !== "tree" && dialect !== "table") {
        fail("INVALID_REQUEST", `Unknown sql_dialect ${quoted(dialect)}. Give tree or table.`, {
          iotdbCode: CODE.badDialect,
        });
      }
      const zone = checkedZone(zoneId);
      const login = await connection.logIn({ user: username, password });
      connection.begin({
        ...login,
        openedAt: Date.now(),
        dialect,
        zone,
        database: configuration.db?.toLowerCase() || null,
      });
      return {
        status: { ...OK, message: "Login successfully" },
        serverProtocolVersion: PROTOCOL_V3,
        sessionId: nextId(),
        configuration: { timestamp_precision: login.precision },
      };
    },
    closeSession() {
      connection.end();
      return OK;
    },
    requestStatementId: nextId,
    getTimeZone: () => ({ status: OK, timeZone: connection.session.zone }),
    setTimeZone({ req }) {
      connection.session.zone = checkedZone(req.timeZone);
      return OK;
    },
    getProperties: () => ({
      version: manifest.version,
      supportedTimeAggregationOperations: ["max_time", "min_time"],
      timestampPrecision: connection.session.precision,
      maxConcurrentClientNum: GATEWAY_CONNECTIONS_MAX,
      thriftMaxFrameSize: THRIFT_FRAME_BYTES_MAX,
      isReadOnly: false,
      buildInfo: "Headrace",
      logo: "Headrace\n",
    }),
    async fetchAllConnectionsInfo() {
      const { user, system } = await connection.ask(({ api }) =>
        api.json<Login>({ method: "GET", path: "/v1/session" }),
      );
      const visible = [...connection.others].filter(
        ({ session }) => system || session.user === user,
      );
      return {
        connectionInfoList: visible.map(({ session, peer }) => ({
          userName: session.user,
          logInTime: BigInt(session.openedAt),
          connectionId: `${peer.address}:${peer.socket.remotePort}`,
          type: THRIFT_BASED,
        })),
      };
    },
    getBackupConfiguration: () => ({ status: OK, enableOperationSync: false }),
    testConnectionEmptyRPC: () => OK,
  };
}
