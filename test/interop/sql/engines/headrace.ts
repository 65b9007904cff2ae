/** Headrace, asked through `/v1/sql`. */
import { messageOf } from "../../../../core/errors.ts";
import { stringifyJson } from "../../../support/json.ts";
import { type Service, startService } from "../../../support/service.ts";
import { type Cell, type Engine, NO_ANSWER, type Result, resultOf, TIMEOUT_MS } from "./engine.ts";

export async function startHeadrace(): Promise<Engine & { service: Service }> {
  const service = await startService();
  return {
    service,
    async ask({ dialect, database, sql, zone, timeoutMs = TIMEOUT_MS }) {
      try {
        const { status, body } = await service.request(
          "POST",
          "/v1/sql",
          { dialect, database, sql, timezone: zone },
          { signal: AbortSignal.timeout(timeoutMs) },
        );
        if (status >= 500) throw new Error(`HTTP ${status}: ${stringifyJson(body)}`);
        // A streamed result that fails midway has sent its status already.
        if (status === 200 && body.error === undefined) return withHexBlobs(resultOf(body));
        const { code, message } = body.error ?? body;
        return { error: { code, message } };
      } catch (error) {
        return { error: { code: NO_ANSWER, message: messageOf(error) } };
      }
    },
    stop: () => service.stop(),
  };
}

function withHexBlobs({ columns, rows }: Result): Result {
  const convert = (cell: Cell, at: number): Cell =>
    columns[at].type === "BLOB" && typeof cell === "string"
      ? `0x${Buffer.from(cell, "base64").toString("hex")}`
      : cell;
  return { columns, rows: rows.map((row) => row.map(convert)) };
}
