import type { Ticket } from "./lease.ts";

/** Names one delivery: of which subscription's incarnation, in which region, and its ticket. */
export interface MessageId extends Ticket {
  readonly subscription: string;
  readonly region: string;
}

/** Enough of a UUID to tell a subscription from its namesakes. */
const INCARNATION_CHARACTERS = 8;
const FORM = /^([0-9a-f]{8})\.(\d+-\d+)\.(\d{1,15})\.(\d{1,15})$/;

export function incarnationOf(readerId: string): string {
  return readerId.slice(0, INCARNATION_CHARACTERS);
}

export function printMessageId(
  readerId: string,
  region: string,
  { sequence, turn }: Ticket,
): string {
  return `${incarnationOf(readerId)}.${region}.${sequence}.${turn}`;
}

export function parseMessageId(id: string): MessageId | null {
  const match = FORM.exec(id);
  if (!match) return null;
  const [, subscription, region, sequence, turn] = match;
  return { subscription, region, sequence: Number(sequence), turn: Number(turn) };
}
