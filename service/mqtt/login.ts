/** An MQTT connection logs in once, and then shows a ticket, which is checked with each write. */
import { networkOf } from "../../core/auth/failures.ts";
import { settingsOf } from "../../core/settings.ts";
import type { Admission } from "../../formats/mqtt/contract.ts";
import type { Env } from "../../platform/env.ts";
import { logFailure } from "../../platform/log.ts";
import { accountsOf } from "../../rpc/accounts.ts";
import { authenticate, type Credentials, proofOf } from "../accounts/authenticate.ts";
import { asExpected } from "../caller.ts";
import type { Reporter } from "../write/journal.ts";
import { type Attempt, serve } from "../write/rejections.ts";

/** The header in which the Worker tells a hub who is connecting: a `Peer`, in JSON. */
export const PEER_HEADER = "X-Headrace-Peer";

export interface Peer {
  readonly address: string | null;
  /** As in a `Client`. */
  readonly mayBeProxy: boolean;
}

/** An MQTT connection as the sender of a refused write. */
export function mqttAttempt(reporter: Reporter, clientId: string, address: string | null): Attempt {
  const sender: Attempt["sender"] = () => ({ address, agent: `MQTT client ${clientId}` });
  return { ...reporter, route: "mqtt", sender, isWrite: () => true };
}

/** For `credentials` that have been authenticated. */
export async function admit(env: Env, credentials: Credentials): Promise<Admission> {
  const ticket = await accountsOf(env).ticket(await proofOf(env, credentials));
  return { ticket, gatherMs: settingsOf(env).mqttGatherMs };
}

/** For a connection that the Worker holds itself. */
export async function logIn(
  env: Env,
  credentials: Credentials,
  clientId: string,
  { address, mayBeProxy }: Peer,
): Promise<Admission> {
  const client = { network: address && networkOf(address), mayBeProxy, agent: clientId };
  try {
    return await serve({ ...mqttAttempt({ env }, clientId, address), credentials }, async () => {
      await authenticate(env, credentials, client);
      return admit(env, credentials);
    });
  } catch (error) {
    const expected = asExpected(error);
    if (expected !== error) logFailure("login failed", error);
    throw expected;
  }
}
