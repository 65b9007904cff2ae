/** What `bucket.worker.ts` uses of miniflare's bucket, to which `bucket.ts` gives this name. */
declare module "miniflare:bucket" {
  export class R2BucketObject {
    constructor(state: DurableObjectState, env: unknown);
    readonly state: DurableObjectState;
    /** Gives the id of the file that it has written. */
    readonly blob: { put(upload: ReadableStream): Promise<string> };
    get: (request: { headers: ReadonlyMap<string, string> }) => Promise<Response>;
    put: (request: Request) => Promise<Response>;
  }
}
