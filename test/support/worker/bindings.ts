/** Makes R2, D1 and the stubs of objects behave as in production. */
import { connection, subrequest } from "./clock.ts";
import { countR2 } from "./counters.ts";
import { meantBy } from "./depth.ts";
import { r2Faults } from "./faults.ts";
import { type Method, scopes, wrap } from "./scope.ts";

/** Production may return any short page, so code that ignores the cursor must fail here. */
const LIST_PAGE_KEYS = 3;
const DELETE_KEYS_MAX = 1000;
const SAME_KEY_INTERVAL_MS = 1000;
const R2_OPERATIONS = ["head", "get", "put", "delete", "list", "createMultipartUpload"];

export type Env = Record<string, unknown>;

const wrapped = new WeakSet<object>();

/** Changes the bindings in place, and only the first time that it sees each. */
export function wrapBindings(env: Env): void {
  for (const [name, binding] of Object.entries(env)) {
    if (typeof binding !== "object" || binding === null || wrapped.has(binding)) continue;
    wrapped.add(binding);
    const kind = binding.constructor.name;
    if (kind === "DurableObjectNamespace") wrapNamespace(binding);
    if (kind === "R2Bucket") wrapBucket(name, binding);
    if (kind === "D1Database") wrapDatabase(binding as D1Database);
  }
}

function wrapNamespace(namespace: object): void {
  for (const name of ["get", "getByName"]) {
    wrap(namespace, name, (get, ...args) => wrapStub(get(...args)));
  }
}

function wrapStub(stub: Record<string, Method>): object {
  /** In production a failure of the platform breaks the stub, and a retry needs a new one. */
  let breakage: unknown;
  const call = async (method: string, args: unknown[]): Promise<unknown> => {
    if (breakage !== undefined) throw breakage;
    try {
      const depth = scopes.getStore()?.depthOfCallTo(meantBy(method, args)[0]);
      const isPlain = depth === undefined || method === "fetch";
      return await (isPlain ? stub[method](...args) : stub.harnessCall(depth, method, args));
    } catch (error) {
      const { retryable, overloaded } = Object(error);
      if (retryable || overloaded) breakage = error;
      throw error;
    }
  };
  return new Proxy(stub, {
    get(_, property) {
      const value = Reflect.get(stub, property);
      if (typeof property !== "string" || typeof value !== "function") return value;
      return (...args: unknown[]) => subrequest(() => call(property, args));
    },
  });
}

function wrapBucket(binding: string, bucket: object): void {
  const writtenAt = new Map<string, number>();
  const perform = <T>(operation: string, keys: string[], work: () => Promise<T>): Promise<T> =>
    connection(() => {
      countR2(operation);
      return r2Faults.apply(
        (fault) =>
          (fault.binding ?? binding) === binding &&
          (fault.operation ?? operation) === operation &&
          keys.some((key) => key.includes(fault.keyIncludes ?? "")),
        () => {
          if (operation === "put" || operation === "complete") limitRate(writtenAt, keys[0]);
          return work();
        },
      );
    });
  const wrapUpload = (upload: R2MultipartUpload): R2MultipartUpload => {
    for (const name of ["uploadPart", "complete", "abort"]) {
      wrap(upload, name, (original, ...args) =>
        perform(name, [upload.key], () => original(...args)),
      );
    }
    return upload;
  };

  wrap(bucket, "resumeMultipartUpload", (resume, ...args) => wrapUpload(resume(...args)));
  for (const operation of R2_OPERATIONS) {
    wrap(bucket, operation, (original, first, ...rest) => {
      if (scopes.getStore() === undefined) return original(first, ...rest);
      if (operation === "list") {
        const limit = Math.min(first?.limit ?? LIST_PAGE_KEYS, LIST_PAGE_KEYS);
        return perform(operation, [first?.prefix ?? ""], () => original({ ...first, limit }));
      }
      return perform(operation, [first].flat(), async () => {
        if (Array.isArray(first) && first.length > DELETE_KEYS_MAX) {
          throw new Error(`delete: At most ${DELETE_KEYS_MAX} keys can be deleted at once.`);
        }
        const result = await original(first, ...rest);
        return operation === "createMultipartUpload" ? wrapUpload(result) : result;
      });
    });
  }
}

function limitRate(writtenAt: Map<string, number>, key: string): void {
  const previous = writtenAt.get(key);
  if (previous !== undefined && Date.now() - previous < SAME_KEY_INTERVAL_MS) {
    throw new Error("put: Reduce your concurrent request rate for the same object. (10058)");
  }
  writtenAt.set(key, Date.now());
}

function wrapDatabase(database: D1Database): void {
  const query = (original: Method, ...args: unknown[]): Promise<unknown> =>
    connection(() => {
      scopes.getStore()?.countQuery();
      return original(...args);
    });
  for (const name of ["batch", "exec"]) wrap(database, name, query);
  const statements: object = Object.getPrototypeOf(database.prepare("SELECT 1"));
  if (wrapped.has(statements)) return;
  wrapped.add(statements);
  for (const name of ["first", "run", "all", "raw"]) wrap(statements, name, query);
}
