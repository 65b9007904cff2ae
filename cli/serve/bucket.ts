/** Has miniflare run `bucket.worker.ts` around its R2 bucket. It has no option for that. */
import { R2_PLUGIN } from "miniflare";
import { bundleBucket } from "./bundle.ts";

/** As much of a service in workerd's configuration as is needed here. */
interface Service {
  readonly name: string;
  readonly worker?: { modules: { name: string; esModule: string }[] };
}

const BUCKET_SERVICE = "r2:bucket";
const plugin: { getServices(options: unknown): Promise<Service[]> } = R2_PLUGIN;
const { getServices } = plugin;

export function extendLocalBucket(): void {
  plugin.getServices = async (options) => {
    const services = await getServices(options);
    const worker = services.find(({ name }) => name === BUCKET_SERVICE)?.worker;
    if (worker) {
      worker.modules = [
        { name: "bucket.js", esModule: await bundleBucket() },
        { ...worker.modules[0], name: "miniflare:bucket" },
      ];
    }
    return services;
  };
}
