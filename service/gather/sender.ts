/** One connection's share of a batch, as it is read, stored and answered. */
import type { Principal } from "../../core/auth/grants.ts";
import { HeadraceError } from "../../core/errors.ts";
import { MQTT_REFUSALS_MAX } from "../../core/limits.ts";
import type { Target } from "../../core/tablet.ts";
import type { Written } from "../../core/write/receipt.ts";
import type { Numbers } from "../../formats/gather/contract.ts";
import type { WriteContent } from "../../formats/write-body.ts";
import type { Produced } from "../write/producer.ts";
import type { Attempt } from "../write/rejections.ts";

/** What is stored whole or not at all: a write, or one reading of an MQTT message. */
export interface Part {
  /** The place of its message in the share. */
  readonly at: number;
  readonly content: WriteContent;
  /** The sequences by which a region knows its repeat. */
  run?: Produced;
  /** The write that has stored it, perhaps with others. */
  written?: Written;
}

export function targetsOf({ content }: Part): readonly Target[] {
  return "tablets" in content ? content.tablets : content.readings.map(({ target }) => target);
}

export class Sender {
  readonly attempt: Attempt & { readonly principal: Principal };
  readonly parts: Part[] = [];
  /** By the place of their message. */
  readonly faults = new Map<number, HeadraceError[]>();
  /** Something of it was refused or left out by a write. */
  isSuspect = false;
  /** Why the rest of it could not be stored now. */
  failure: HeadraceError | undefined;

  constructor(attempt: Attempt, principal: Principal) {
    this.attempt = { ...attempt, principal };
  }

  /** Whether it numbers its writes itself. The producers of hubs and gateways are no user's. */
  get hasOwnProducer(): boolean {
    return Boolean(this.parts[0]?.run?.user);
  }

  /** The content is marked as this user's, since it may be written together with others'. */
  add(at: number, content: WriteContent): Part {
    const writer = this.attempt.principal;
    for (const one of "tablets" in content ? content.tablets : content.readings)
      Object.assign(one, { writer });
    const part = { at, content };
    this.parts.push(part);
    return part;
  }

  /** Its parts use up all of `numbers`, so that adjacent shares make one run. */
  number({ producer: id, first, last }: Numbers): void {
    for (const [at, part] of this.parts.entries()) {
      const end = at === this.parts.length - 1 ? Math.max(last, first + at) : first + at;
      part.run = { user: "", id, first: first + at, last: end };
    }
  }

  refuse(at: number, error: HeadraceError): void {
    const own = this.faults.get(at) ?? [];
    this.faults.set(at, own);
    if (own.push(error) < MQTT_REFUSALS_MAX) return;
    const rest = `A message has ${MQTT_REFUSALS_MAX} bad readings, so those after them were not stored.`;
    own.push(new HeadraceError("TOO_LARGE", rest));
  }

  isGivenUp({ at }: Part): boolean {
    return (this.faults.get(at)?.length ?? 0) > MQTT_REFUSALS_MAX;
  }
}
