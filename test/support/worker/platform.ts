/** Makes the globals behave as in production. Imported before the Worker, which may keep them. */
import { connection, freezeClock } from "./clock.ts";
import { wrap } from "./scope.ts";

const PBKDF2_ITERATIONS_MAX = 100_000;

freezeClock();

wrap(globalThis, "fetch", (send, ...args) => connection(() => send(...args)));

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
