/** The stateless Worker under test, with the harness's control routes beside its own. */
import { type FetchHandler, front } from "../../../cli/serve/front.worker.ts";
import { messageOf } from "../../../core/errors.ts";
import { type Env, wrapBindings } from "./bindings.ts";
import { jump, tick } from "./clock.ts";
import { readCounters, resetCounters } from "./counters.ts";
import { DEPTH_HEADER } from "./depth.ts";
import { r2Faults, rpcFaults } from "./faults.ts";
import type { Host } from "./object.ts";
import {
  CONTROL_PATH,
  type Controls,
  decode,
  encode,
  type ObjectName,
  type SqlRow,
} from "./protocol.ts";
import { type Method, Scope, scopes } from "./scope.ts";

type Handlers = {
  [Name in keyof Controls]: (
    ...args: Parameters<Controls[Name]>
  ) => ReturnType<Controls[Name]> | Promise<ReturnType<Controls[Name]>>;
};

/** `namespaces` gives the binding of each class. */
export function hostHandler(
  handler: FetchHandler<Env>,
  namespaces: Record<string, string>,
): FetchHandler<Env> {
  return front({
    async fetch(request, env, context) {
      tick();
      wrapBindings(env);
      const { pathname } = new URL(request.url);
      if (!pathname.startsWith(CONTROL_PATH)) {
        const depth = Number(request.headers.get(DEPTH_HEADER)) + 1;
        return scopes.run(new Scope(depth), () => handler.fetch(request, env, context));
      }
      const control: Method = Reflect.get(
        controls(env, namespaces),
        pathname.slice(CONTROL_PATH.length),
      );
      try {
        return new Response(encode(await control(...decode<unknown[]>(await request.text()))));
      } catch (error) {
        return new Response(messageOf(error), { status: 500 });
      }
    },
  });
}

function controls(env: Env, namespaces: Record<string, string>): Handlers {
  const bucket = (binding: string): R2Bucket => env[binding] as R2Bucket;
  const host = ({ className, name }: ObjectName): Host =>
    (env[namespaces[className]] as DurableObjectNamespace).getByName(name) as unknown as Host;
  const each = async (objects: ObjectName[], work: (host: Host) => unknown): Promise<void> => {
    await Promise.all(objects.map((object) => work(host(object))));
  };
  return {
    evict: (objects) => each(objects, (object) => object.harnessEvict()),
    loseAlarms: (objects) => each(objects, (object) => object.harnessLoseAlarm()),
    deliverLateCalls: (objects) => each(objects, (object) => object.harnessDeliverLate()),
    advanceClock: (ms, objects) =>
      jump(ms, () => each(objects, (object) => object.harnessMoveAlarm())),
    now: () => Date.now(),
    counters: readCounters,
    resetCounters,
    failRpc: (fault) => rpcFaults.add(fault),
    failR2: (fault) => r2Faults.add(fault),
    clearFaults() {
      rpcFaults.clear();
      r2Faults.clear();
    },
    async bucketKeys(binding, prefix) {
      const keys: string[] = [];
      for (let cursor: string | undefined; ; ) {
        const page = await bucket(binding).list({ prefix, cursor });
        keys.push(...page.objects.map((object) => object.key));
        if (!page.truncated) return keys;
        cursor = page.cursor;
      }
    },
    async readObject(binding, key) {
      const object = await bucket(binding).get(key);
      return object && new Uint8Array(await object.arrayBuffer());
    },
    async writeObject(binding, key, bytes) {
      const { customMetadata, httpMetadata } = (await bucket(binding).head(key)) ?? {};
      await bucket(binding).put(key, bytes, { customMetadata, httpMetadata });
    },
    deleteObject: (binding, key) => bucket(binding).delete(key),
    objectSql: (object, query, parameters) => host(object).harnessSql(query, parameters),
    putValue: (object, key, value) => host(object).harnessPut(key, value),
    async d1Sql(query, parameters) {
      const statement = (env.METADATA as D1Database).prepare(query).bind(...parameters);
      return (await statement.all<SqlRow>()).results;
    },
  };
}
