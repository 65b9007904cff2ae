import { availableParallelism } from "node:os";
import { configDefaults, defineConfig } from "vitest/config";

const MINUTE_MS = 60_000;
const LONG_TESTS = "test/service/**/*.long.test.ts";
const SERVICE_TIMEOUTS = { testTimeout: MINUTE_MS, hookTimeout: MINUTE_MS };

export default defineConfig({
  test: {
    // Service tests wait on syncs and alarms much of the time, so even two cores gain from three.
    maxWorkers: Math.max(3, availableParallelism() - 1),
    projects: [
      { test: { name: "unit", include: ["test/unit/**/*.test.ts"], testTimeout: MINUTE_MS / 2 } },
      {
        test: {
          name: "service",
          include: ["test/service/**/*.test.ts"],
          exclude: [...configDefaults.exclude, LONG_TESTS],
          ...SERVICE_TIMEOUTS,
        },
      },
      { test: { name: "long", include: [LONG_TESTS], ...SERVICE_TIMEOUTS } },
      {
        test: {
          name: "interop",
          include: ["test/interop/**/*.test.ts"],
          // The peers are heavy and shared, and a first run downloads them.
          fileParallelism: false,
          globalSetup: ["test/interop/support/shared-iotdb.ts"],
          testTimeout: 5 * MINUTE_MS,
          hookTimeout: 15 * MINUTE_MS,
        },
      },
    ],
  },
});
