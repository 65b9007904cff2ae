/**
 * Keeps passwords out of the address and the history. Text is judged while it is typed, so it may
 * be misspelt, unfinished or commented out. Hence only what is known to be harmless is kept.
 */
import { isSecretKey } from "../../../core/attributes/mask.ts";
import type { Model } from "../../../core/tablet.ts";
import { statementsOf } from "../../../formats/sql/script.ts";

const SETS_PASSWORD = /\b(create|alter)\s+user\b|\b(password|identified\s+by)\s*['"]/i;
const TAKES_ATTRIBUTES = /\b(pipe|topic|sink|connector|source|extractor|processor)\b/i;
/** Any part of a URL may be its secret, and the @ that shows a password comes after it. */
const URL = /:\/\/|jdbc:/i;
const HARMLESS = new RegExp(
  String.raw`^[\s(]*(${[
    "select|with|explain|show|count|list|desc|describe|use|set|unset|flush|compact|comment",
    "insert|update|delete|drop|deactivate|start|stop|grant|revoke",
    String.raw`(create|alter)\s+(database|table|view|timeseries|aligned|device|schema|storage|or|role|pipe|topic)`,
  ].join("|")})\b`,
  "i",
);

export function namesSecret(script: string): boolean {
  if (SETS_PASSWORD.test(script)) return true;
  if (!TAKES_ATTRIBUTES.test(script)) return false;
  return URL.test(script) || script.split(/['"\s(]+/).some(isSecretKey);
}

export function isSafeToKeep(script: string, dialect: Model): boolean {
  const statements = [...statementsOf(script, { dialect })];
  return !namesSecret(script) && statements.every(({ sql }) => HARMLESS.test(sql));
}
