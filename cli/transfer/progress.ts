import { SingleBar } from "cli-progress";
import { MIB } from "../../core/limits.ts";

/** Shows on a terminal's standard error how many bytes `work` has counted, of `total` if known. */
export async function withProgress<T>(
  total: number | null,
  work: (count: (bytes: number) => void) => Promise<T>,
): Promise<T> {
  const bar = new SingleBar({
    format:
      total === null
        ? "{mib} MiB in {duration_formatted}"
        : "{bar} {percentage}%  {mib} MiB  {eta_formatted} left",
    clearOnComplete: true,
    linewrap: true,
  });
  let done = 0;
  bar.start(total ?? Number.MAX_SAFE_INTEGER, 0, { mib: "0.0" });
  try {
    return await work((bytes) => {
      done += bytes;
      bar.update(Math.min(done, total ?? done), { mib: (done / MIB).toFixed(1) });
    });
  } finally {
    bar.stop();
  }
}
