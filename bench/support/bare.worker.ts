/** The least that takes JSON tablets durably: parse, pack the numbers, and insert one row. */
import { DurableObject } from "cloudflare:workers";

interface Env {
  readonly STORE: DurableObjectNamespace<Store>;
}

interface Write {
  readonly tablets: readonly { timestamps: number[]; columns: { values: number[] }[] }[];
}

export class Store extends DurableObject<Env> {
  constructor(ctx: DurableObjectState, env: Env) {
    super(ctx, env);
    ctx.storage.sql.exec("CREATE TABLE IF NOT EXISTS log (points INTEGER, bytes BLOB)");
  }

  append(points: number, bytes: ArrayBufferLike): void {
    this.ctx.storage.sql.exec("INSERT INTO log VALUES (?, ?)", points, bytes);
  }

  points(): number {
    return Number(this.ctx.storage.sql.exec("SELECT sum(points) AS total FROM log").one().total);
  }
}

export default {
  async fetch(request: Request, env: Env): Promise<Response> {
    const store = env.STORE.getByName("store");
    if (request.method === "GET") return Response.json(await store.points());
    for (const { timestamps, columns } of (await request.json<Write>()).tablets) {
      const rows = timestamps.length;
      const packed = new Float64Array(rows * (columns.length + 1));
      packed.set(timestamps);
      for (const [at, { values }] of columns.entries()) packed.set(values, rows * (at + 1));
      await store.append(rows * columns.length, packed.buffer);
    }
    return Response.json({});
  },
};
