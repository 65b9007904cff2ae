import { z } from "@hono/zod-openapi";
import { userNameOf } from "../../core/auth/user-id.ts";
import type { Subscription } from "./subscription.ts";

export const STATUS = z
  .looseObject({
    group: z.string(),
    topic: z.string(),
    lagEntries: z.number(),
    parked: z.number(),
    regions: z.array(
      z.looseObject({
        region: z.string(),
        committedIndex: z.number(),
        lastIndex: z.number(),
        inFlight: z.number(),
      }),
    ),
  })
  .openapi("SubscriptionStatus");

export async function statusOf(subscription: Subscription): Promise<z.infer<typeof STATUS>> {
  const regions = await subscription.regionStatuses();
  const { reader, delivery } = subscription.view;
  return {
    group: reader.group,
    topic: reader.topic,
    dialect: reader.selection.model,
    user: userNameOf(reader.user),
    ...delivery,
    lagEntries: regions.reduce((sum, { lagEntries }) => sum + lagEntries, 0),
    parked: regions.reduce((sum, { parked }) => sum + parked, 0),
    regions: regions.map((region) => ({ ...region })),
    discovery: await subscription.discoveryStatus(),
  };
}
