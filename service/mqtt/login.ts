import { networkOf } from "../../core/auth/failures.ts";
import { settingsOf } from "../../core/settings.ts";
import type { Admission } from "../../formats/gather/contract.ts";
import type { Env } from "../../platform/env.ts";
import { logFailure } from "../../platform/log.ts";
import { authenticate, type Credentials } from "../accounts/authenticate.ts";
import { asExpected } from "../caller.ts";
import { admit } from "../gather/login.ts";
import type { Reporter } from "../write/journal.ts";
import { type Attempt, serve } from "../write/rejections.ts";

/** What the Worker tells a hub of a socket. */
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
      return admit(env, credentials, settingsOf(env).mqttGatherMs);
    });
  } catch (error) {
    const expected = asExpected(error);
    if (expected !== error) logFailure("login failed", error);
    throw expected;
  }
}
