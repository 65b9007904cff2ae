/** Runs the real Worker in real workerd, under production's limits, for a test to drive. */
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { bundle } from "../../cli/serve/bundle.ts";
import { PROJECT_DIR, readWorkerConfig } from "../../cli/serve/config.ts";
import { claimDataDir } from "../../cli/serve/lock.ts";
import { freePort } from "../../cli/serve/ports.ts";
import { type Runtime, startRuntime } from "../../cli/serve/runtime.ts";
import { localVariables } from "../../cli/serve/variables.ts";
import { Client } from "./client.ts";
import { HarnessState } from "./harness-state.ts";
import { TOO_DEEP } from "./worker/depth.ts";
import {
  CONTROL_PATH,
  type Controls,
  type Counters,
  decode,
  encode,
  type ObjectName,
  type R2Fault,
  type RpcFault,
  type SqlParameter,
  type SqlRow,
} from "./worker/protocol.ts";

export { eventually } from "./eventually.ts";
export { type Recorder, startRecorder } from "./recorder.ts";

const HOST = "127.0.0.1";

export interface ServiceOptions {
  /** Worker variables over those of a local run; `undefined` leaves one of those unset. */
  vars?: Record<string, string | undefined>;
  /** Kept after `stop`. Without it the state is in a temporary directory, which is removed. */
  dataDir?: string;
  /** Also runs `service.second`: another isolate, with caches of its own and the same objects. */
  secondIsolate?: boolean;
  /** Another Worker than the product, with the same exports, from the project's root. */
  main?: string;
}

interface Setup {
  script: string;
  dataDir: string;
  ports: number[];
  vars: Record<string, string>;
  cleanUp(): Promise<void>;
}

export async function startService(options: ServiceOptions = {}): Promise<Service> {
  const script = await bundle(testEntry(options.main));
  const dataDir = resolve(options.dataDir ?? (await mkdtemp(join(tmpdir(), "headrace-test-"))));
  const lock = await claimDataDir(dataDir);
  const vars = Object.entries({ ...localVariables({}, dataDir, HOST), ...options.vars });
  const service = new Service({
    script,
    dataDir,
    ports: options.secondIsolate ? [await freePort(), await freePort()] : [await freePort()],
    vars: Object.fromEntries(
      vars.filter((pair): pair is [string, string] => pair[1] !== undefined),
    ),
    async cleanUp() {
      await lock.release();
      if (options.dataDir === undefined) await rm(dataDir, { recursive: true, force: true });
    },
  });
  try {
    await service.restart();
  } catch (error) {
    await service.stop();
    throw new Error(`The service did not start:\n${service.logs.join("\n")}`, { cause: error });
  }
  return service;
}

/** The module that wraps each export of the Worker, which itself knows nothing of tests. */
function testEntry(main: string | undefined): string {
  const config = readWorkerConfig();
  const { bindings } = config.durable_objects;
  const namespaces = Object.fromEntries(bindings.map((each) => [each.class_name, each.name]));
  const classes = Object.keys(namespaces).map(
    (name) => `export const ${name} = Host.of("${name}", worker.${name});`,
  );
  return `
    import "./test/support/worker/platform.ts";
    import { hostHandler } from "./test/support/worker/handler.ts";
    import { Host } from "./test/support/worker/object.ts";
    import * as worker from ${JSON.stringify(resolve(PROJECT_DIR, main ?? config.main))};
    export default hostHandler(worker.default, ${JSON.stringify(namespaces)});
    ${classes.join("\n")}`;
}

export class Service extends Client {
  /** Every line that the Worker and workerd have printed. TEST_LOGS=1 also shows them. */
  readonly logs: string[] = [];
  readonly dataDir: string;
  readonly #setup: Setup;
  readonly #state: HarnessState;
  readonly #isolates: Client[];
  #runtime: Runtime | null = null;

  constructor(setup: Setup) {
    const password = setup.vars.HEADRACE_ROOT_PASSWORD;
    const isolates = setup.ports.map((port) => new Client(`http://${HOST}:${port}`, password));
    super(isolates[0].url, password);
    this.dataDir = setup.dataDir;
    this.#setup = setup;
    this.#state = new HarnessState(setup.dataDir);
    this.#isolates = isolates;
  }

  get second(): Client {
    if (this.#isolates.length < 2) throw new Error("Start the service with `secondIsolate`.");
    return this.#isolates[1];
  }

  /** Ends workerd with SIGKILL. Counters and injected faults go with it. */
  async kill(): Promise<void> {
    await this.#runtime?.kill();
    this.#runtime = null;
  }

  /** Suspends workerd during `work`, so that all which that sends reaches it at once. */
  async whileStopped(work: () => Promise<unknown>): Promise<void> {
    const pid = this.#runtime?.pid;
    if (pid === undefined) throw new Error("The service is not running.");
    process.kill(pid, "SIGSTOP");
    await work().finally(() => process.kill(pid, "SIGCONT"));
  }

  /** Kills workerd if it runs, and starts it on the same port and data, with `vars` changed. */
  async restart(vars: Record<string, string> = {}): Promise<void> {
    await this.kill();
    Object.assign(this.#setup.vars, vars);
    this.#runtime = await startRuntime({
      ...this.#setup,
      host: HOST,
      vars: { ...this.#setup.vars, HARNESS_CLOCK_OFFSET_MS: String(this.#state.clockOffsetMs) },
      serviceBindings: {
        HARNESS: async (request: { text(): Promise<string> }) =>
          new Response(this.#state.register(JSON.parse(await request.text()))),
      },
      onOutput: (...streams) => {
        for (const input of streams) {
          createInterface({ input }).on("line", (line) => {
            this.logs.push(line);
            if (process.env.TEST_LOGS) console.error(line);
          });
        }
      },
    });
  }

  /** Fails if any call went too deep, which a retry may have hidden from the test. */
  async stop(): Promise<void> {
    await this.kill();
    await this.#setup.cleanUp();
    const tooDeep = this.logs.find((line) => line.includes(TOO_DEEP));
    if (tooDeep) throw new Error(tooDeep);
  }

  /** Every object that has ever been reached, or those of one class. */
  objects(className?: string): ObjectName[] {
    return this.#state.objects.filter((each) => each.className === (className ?? each.className));
  }

  /** Objects lose their memory and timers, and calls under way fail. WebSockets stay open. */
  evict(className?: string): Promise<void> {
    return this.#control("evict", [this.objects(className)]);
  }

  /** `Date.now()` jumps, for good, and due alarms start. Timers already set keep real time. */
  async advanceClock(ms: number): Promise<void> {
    this.#state.advanceClock(ms);
    for (const other of this.#isolates.slice(1))
      await this.#control("advanceClock", [ms, []], other);
    await this.#control("advanceClock", [ms, this.objects()]);
  }

  /** The Worker's `Date.now()`. */
  now(): Promise<number> {
    return this.#control("now", []);
  }

  loseAlarms(className?: string): Promise<void> {
    return this.#control("loseAlarms", [this.objects(className)]);
  }

  deliverLateCalls(): Promise<void> {
    return this.#control("deliverLateCalls", [this.objects()]);
  }

  /** Work done since workerd started or `resetCounters`. The harness's own does not count. */
  async counters(): Promise<Counters> {
    const [counters, ...others] = await this.#everywhere("counters", []);
    for (const [operation, count] of others.flatMap((other) => Object.entries(other.r2))) {
      counters.r2[operation] = (counters.r2[operation] ?? 0) + count;
    }
    return counters;
  }

  async resetCounters(): Promise<void> {
    await this.#everywhere("resetCounters", []);
  }

  failRpc(fault: RpcFault): Promise<void> {
    return this.#control("failRpc", [fault]);
  }

  /** Each isolate counts `skip` and `times` for itself. */
  async failR2(fault: R2Fault): Promise<void> {
    await this.#everywhere("failR2", [fault]);
  }

  async clearFaults(): Promise<void> {
    await this.#everywhere("clearFaults", []);
  }

  bucketKeys(binding = "FILES", prefix = ""): Promise<string[]> {
    return this.#control("bucketKeys", [binding, prefix]);
  }

  readObject(key: string, binding = "FILES"): Promise<Uint8Array | null> {
    return this.#control("readObject", [binding, key]);
  }

  /** Replaces the bytes of an R2 object and keeps its metadata. */
  writeObject(key: string, bytes: Uint8Array, binding = "FILES"): Promise<void> {
    return this.#control("writeObject", [binding, key, bytes]);
  }

  deleteObject(key: string, binding = "FILES"): Promise<void> {
    return this.#control("deleteObject", [binding, key]);
  }

  /** Runs SQL on a Durable Object's storage, behind its back: `evict` makes it look again. */
  objectSql(object: ObjectName, query: string, ...parameters: SqlParameter[]): Promise<SqlRow[]> {
    return this.#control("objectSql", [object, query, parameters]);
  }

  /** Puts a value in a Durable Object's key-value storage, likewise. */
  putValue(object: ObjectName, key: string, value: unknown): Promise<void> {
    return this.#control("putValue", [object, key, value]);
  }

  d1Sql(query: string, ...parameters: SqlParameter[]): Promise<SqlRow[]> {
    return this.#control("d1Sql", [query, parameters]);
  }

  #everywhere<Name extends keyof Controls>(
    name: Name,
    args: Parameters<Controls[Name]>,
  ): Promise<ReturnType<Controls[Name]>[]> {
    return Promise.all(this.#isolates.map((isolate) => this.#control(name, args, isolate)));
  }

  async #control<Name extends keyof Controls>(
    name: Name,
    args: Parameters<Controls[Name]>,
    isolate: Client = this,
  ): Promise<ReturnType<Controls[Name]>> {
    return decode(await isolate.ok("POST", CONTROL_PATH + name, encode(args)));
  }
}
