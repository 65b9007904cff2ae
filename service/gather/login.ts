/** A gathered connection logs in once, and then shows a ticket, which is checked with each batch. */
import type { Admission } from "../../formats/gather/contract.ts";
import type { Env } from "../../platform/env.ts";
import { accountsOf } from "../../rpc/accounts.ts";
import { type Credentials, proofOf } from "../accounts/authenticate.ts";

/** The header in which the Worker tells a hub who is connecting, in JSON. */
export const PEER_HEADER = "X-Headrace-Peer";

/** For `credentials` that have been authenticated. */
export async function admit(
  env: Env,
  credentials: Credentials,
  gatherMs: number,
): Promise<Admission> {
  return { ticket: await accountsOf(env).ticket(await proofOf(env, credentials)), gatherMs };
}
