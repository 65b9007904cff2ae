/** What MQTT adds to the contract between a gatherer and the service. */
import type { Message as GatheredMessage } from "../gather/contract.ts";

export type Credentials =
  { readonly user: string; readonly password: string } | { readonly token: string };

export interface Message extends GatheredMessage {
  readonly topic: string;
}
