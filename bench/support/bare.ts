import { readWorkerConfig } from "../../cli/serve/config.ts";
import { Contender, checked, withWorker } from "./contender.ts";
import { HttpClient } from "./http.ts";

export const BARE = "bare Worker";

class Bare extends Contender {
  pointsStored(): Promise<number> {
    return this.http.json("GET", "/points");
  }
}

/** The platform's ceiling: the same workerd, flags and syncs to disk, and no product. */
export function withBare<T>(work: (bare: Contender) => Promise<T>): Promise<T> {
  const config = {
    ...readWorkerConfig(),
    name: "bare",
    main: "bench/support/bare.worker.ts",
    durable_objects: {
      bindings: [
        { name: "STORE", class_name: "Store" },
        { name: "RELAY", class_name: "Relay" },
      ],
    },
    r2_buckets: [],
    d1_databases: [],
  };
  return withWorker({ config }, (url) => checked(new Bare(new HttpClient(url)), work));
}
