/** One workerd process, set up by miniflare, that runs a bundled Worker on stored state. */
import { type ChildProcess, spawn } from "node:child_process";
import { subscribe, unsubscribe } from "node:diagnostics_channel";
import { isIPv6, type Socket } from "node:net";
import type { Readable } from "node:stream";
import { CoreHeaders, Miniflare, type WorkerOptions } from "miniflare";
import { readWorkerConfig, type WorkerConfig } from "./config.ts";

export interface RuntimeOptions {
  script: string;
  dataDir: string;
  host: string;
  /** Each port gets an isolate of its own. The Durable Objects live in the first. */
  ports: number[];
  vars: Record<string, string>;
  /** Takes workerd's standard output and standard error. */
  onOutput(stdout: Readable, stderr: Readable): void;
  /** Stand in for wrangler.toml, to run another Worker under the same conditions. */
  config?: WorkerConfig;
  serviceBindings?: WorkerOptions["serviceBindings"];
  /** Opens V8's inspector on this loopback port. */
  inspectorPort?: number;
  /** The caller will stop it on SIGTERM, which miniflare would otherwise answer with SIGKILL. */
  handlesSigterm?: boolean;
}

export interface Runtime {
  pid: number;
  /** Settles when workerd is gone, with the signal or exit code that ended it. */
  exited: Promise<string>;
  /** Has workerd take no more connections, and end when those that it has are idle. */
  terminate(): void;
  /** Ends workerd with SIGKILL, which loses nothing acknowledged. May be repeated. */
  kill(): Promise<void>;
}

type Workerd = Omit<Runtime, "kill">;

// Where a socket names a header for `request.cf`, workerd takes that from the caller. With none, it
// puts the connection's address there. Miniflare has no option for this, and nothing here needs it.
Object.assign(CoreHeaders, { CF_BLOB: undefined });

export async function startRuntime(options: RuntimeOptions): Promise<Runtime> {
  const config = options.config ?? readWorkerConfig();
  // Miniflare keeps its child to itself, but hands over the output right after spawning it.
  let newest: ChildProcess | undefined;
  const onChild = (message: unknown): void => {
    newest = (message as { process: ChildProcess }).process;
  };
  let workerd: Workerd | undefined;
  const ownListeners = process.listeners("SIGTERM");
  subscribe("child_process", onChild);
  const miniflare = new Miniflare({
    cf: false,
    host: "127.0.0.1",
    port: 0,
    inspectorPort: options.inspectorPort,
    defaultPersistRoot: options.dataDir,
    handleRuntimeStdio(stdout: Readable, stderr: Readable) {
      if (newest?.pid !== undefined) workerd = watch(newest, newest.pid);
      options.onOutput(stdout, stderr);
    },
    workers: options.ports.map((_, isolate) => workerOptions(config, options, isolate)),
  });
  for (const listener of options.handlesSigterm ? process.listeners("SIGTERM") : []) {
    if (!ownListeners.includes(listener)) process.off("SIGTERM", listener);
  }
  let disposal: Promise<void> | undefined;
  const kill = (): Promise<void> => (disposal ??= miniflare.dispose());
  try {
    await miniflare.ready;
    if (workerd === undefined) throw new Error("Miniflare started no workerd process.");
    return { ...workerd, kill };
  } catch (error) {
    await kill().catch(() => {}); // Disposal repeats the failure to start.
    throw error;
  } finally {
    unsubscribe("child_process", onChild);
  }
}

export function hostInUrl(address: string): string {
  return isIPv6(address) ? `[${address}]` : address;
}

function workerOptions(
  config: WorkerConfig,
  options: RuntimeOptions,
  isolate: number,
): WorkerOptions {
  return {
    // The first name is part of every object's id and of the directory that stores it.
    name: isolate === 0 ? config.name : `${config.name}-${isolate}`,
    modules: [{ type: "ESModule", path: "worker.js", contents: options.script }],
    compatibilityDate: config.compatibility_date,
    compatibilityFlags: config.compatibility_flags,
    bindings: { ...config.vars, ...options.vars },
    durableObjects: Object.fromEntries(
      config.durable_objects.bindings.map(({ name, class_name }) => [
        name,
        { className: class_name, scriptName: config.name, useSQLite: true },
      ]),
    ),
    r2Buckets: Object.fromEntries(config.r2_buckets.map((r2) => [r2.binding, r2.bucket_name])),
    d1Databases: Object.fromEntries(
      config.d1_databases.map((d1) => [d1.binding, d1.database_name]),
    ),
    serviceBindings: options.serviceBindings,
    // Miniflare would put a Worker of its own before each request that comes in or goes out.
    unsafeDirectSockets: [{ host: hostInUrl(options.host), port: options.ports[isolate] }],
    stripCfConnectingIp: false,
  };
}

function watch(child: ChildProcess, pid: number): Workerd {
  const guard = killWhenOrphaned(pid);
  const exited = new Promise<string>((resolve) => {
    child.once("exit", (code, signal) => {
      guard?.kill("SIGKILL");
      resolve(signal ?? `exit code ${code}`);
    });
  });
  return { pid, exited, terminate: () => void child.kill("SIGTERM") };
}

/**
 * No handler of ours runs on SIGKILL, but our pipes close. A shell waits for that and then ends
 * workerd. Windows ends a process's children by itself.
 */
function killWhenOrphaned(pid: number): ChildProcess | null {
  if (process.platform === "win32") return null;
  const guard = spawn("/bin/sh", ["-c", `read _; kill -KILL ${pid}`], {
    stdio: ["pipe", "ignore", "ignore"],
    detached: true,
  });
  guard.unref();
  (guard.stdin as Socket).unref();
  return guard;
}
