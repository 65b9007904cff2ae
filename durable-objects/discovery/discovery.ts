import { DurableObject } from "cloudflare:workers";
import type { Env } from "../common/env.ts";

export class Discovery extends DurableObject<Env> {}
