import { type AttributeReader, parseUrl } from "../../../core/attributes/reader.ts";
import { DISCOVERER_PREFIX } from "../../../core/discovery/config.ts";
import { pluginBinding } from "../../bindings.ts";
import type { DiscovererContext } from "../discoverer.ts";
import type { Backend, Server } from "./backend.ts";
import { d1Backend } from "./d1.ts";
import { mysqlBackend } from "./mysql.ts";
import { postgresqlBackend } from "./postgresql.ts";

export const JDBC_PREFIX = `${DISCOVERER_PREFIX}jdbc.`;
const URL_KEY = `${JDBC_PREFIX}url`;
const USERNAME_KEY = `${JDBC_PREFIX}username`;
const PASSWORD_KEY = `${JDBC_PREFIX}password`;

const POSTGRESQL = { backend: postgresqlBackend, port: 5432 };
const MYSQL = { backend: mysqlBackend, port: 3306 };
const DRIVERS = new Map([
  ["postgresql:", POSTGRESQL],
  ["postgres:", POSTGRESQL],
  ["mysql:", MYSQL],
  ["mariadb:", MYSQL],
]);

const BINDING_URL = /^jdbc:(d1|hyperdrive):(\w+)$/i;
const LOOPBACK = /^(localhost|127(\.\d+){3}|::1)$/i;

function decoded(attributes: AttributeReader, text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    return attributes.refuse(URL_KEY, 'has a "%" that starts no escape. Write it as %25');
  }
}

/** Off only on loopback or where the URL says so, since the way to a database is the Internet. */
function wantsTls(attributes: AttributeReader, url: URL, host: string): boolean {
  const setting = [...url.searchParams].find(([name]) => /^(ssl-?mode|ssl|usessl)$/i.test(name));
  if (!setting || /^(allow|prefer|preferred)$/i.test(setting[1])) return !LOOPBACK.test(host);
  if (/^(disabled?|false)$/i.test(setting[1])) return false;
  if (/^(true|trust|required?|verify[-_](ca|full|identity)|)$/i.test(setting[1])) return true;
  return attributes.refuse(
    URL_KEY,
    "has an unknown TLS setting. Use sslmode=require or sslmode=disable",
  );
}

function credential(attributes: AttributeReader, key: string, inUrl: string | null): string {
  return (
    attributes.text(key) ?? inUrl ?? attributes.refuse(key, "is required for a database server")
  );
}

function serverBackend(
  attributes: AttributeReader,
  address: string,
  socket: Server["socket"],
): Backend {
  const url = parseUrl(address);
  const driver = DRIVERS.get(url?.protocol ?? "");
  if (!url || !driver || url.hostname === "" || /[%,]/.test(url.hostname)) {
    attributes.refuse(
      URL_KEY,
      "must be jdbc:d1:BINDING, jdbc:hyperdrive:BINDING, jdbc:postgresql://host/database or jdbc:mysql://host/database",
    );
  }
  const host = url.hostname.replace(/^\[|\]$/g, "");
  const user = credential(
    attributes,
    USERNAME_KEY,
    decoded(attributes, url.username) || url.searchParams.get("user"),
  );
  if (user.trim() === "") attributes.refuse(USERNAME_KEY, "may not be blank");
  return driver.backend({
    host,
    port: url.port === "" ? driver.port : Number(url.port),
    database: decoded(attributes, url.pathname.slice(1)) || undefined,
    user,
    password: credential(
      attributes,
      PASSWORD_KEY,
      decoded(attributes, url.password) || url.searchParams.get("password"),
    ),
    tls: wantsTls(attributes, url, host),
    throughHyperdrive: false,
    socket,
  });
}

function hyperdriveBackend(hyperdrive: Hyperdrive, socket: Server["socket"]): Backend {
  const { host, port, database, user, password, connectionString } = hyperdrive;
  const driver = connectionString.startsWith("mysql") ? MYSQL : POSTGRESQL;
  // This leg never leaves Cloudflare. Hyperdrive encrypts the one to the database.
  return driver.backend({
    host,
    port,
    database,
    user,
    password,
    tls: false,
    throughHyperdrive: true,
    socket,
  });
}

export function namesMetadata(attributes: AttributeReader): boolean {
  const [, kind, binding] = BINDING_URL.exec(attributes.text(URL_KEY)?.trim() ?? "") ?? [];
  return kind?.toLowerCase() === "d1" && binding === "METADATA";
}

/** The database that the `url` attribute names. */
export function backendOf(
  { attributes, env }: DiscovererContext,
  socket: Server["socket"],
): Backend {
  attributes.accept(USERNAME_KEY, PASSWORD_KEY);
  const url = attributes.required(URL_KEY).trim();
  const [, kind, binding] = BINDING_URL.exec(url) ?? [];
  if (kind === undefined)
    return serverBackend(attributes, /^jdbc:/i.test(url) ? url.slice("jdbc:".length) : "", socket);
  return kind.toLowerCase() === "d1"
    ? d1Backend(pluginBinding(env, "d1", binding, URL_KEY), namesMetadata(attributes))
    : hyperdriveBackend(pluginBinding(env, "hyperdrive", binding, URL_KEY), socket);
}
