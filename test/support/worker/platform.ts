/** Makes the globals behave as in production. Imported before the Worker, which may keep them. */
import { connection, freezeClock } from "./clock.ts";
import { DEPTH_HEADER, isToDeployment } from "./depth.ts";
import { scopes, wrap } from "./scope.ts";

const PBKDF2_ITERATIONS_MAX = 100_000;

freezeClock();

wrap(globalThis, "fetch", (send, url, init) => {
  if (typeof url !== "string" || !isToDeployment(url)) return connection(() => send(url, init));
  const headers = new Headers(init?.headers);
  headers.set(DEPTH_HEADER, String(scopes.getStore()?.depth ?? 0));
  return connection(() => send(url, { ...init, headers }));
});

for (const name of ["deriveBits", "deriveKey"]) {
  wrap(crypto.subtle, name, async (derive, algorithm, ...rest) => {
    if (algorithm.iterations > PBKDF2_ITERATIONS_MAX) {
      throw new DOMException(
        `Pbkdf2 failed: iteration counts above ${PBKDF2_ITERATIONS_MAX} are not supported (requested ${algorithm.iterations}).`,
        "NotSupportedError",
      );
    }
    return derive(algorithm, ...rest);
  });
}
