/** A network namespace with nothing but loopback, for a peer that binds every interface. */
import { type ChildProcess, type SpawnOptions, spawn } from "node:child_process";
import { once } from "node:events";
import { createServer, type Server } from "node:net";
import { fileURLToPath } from "node:url";
import { PROJECT_DIR } from "../../../cli/serve/config.ts";
import { relay } from "./relay.ts";
import { debianPackages } from "./tools.ts";

const AGENT = fileURLToPath(new URL("namespace-agent.ts", import.meta.url));
const IS_ROOT = process.getuid?.() === 0;

export class Namespace {
  readonly #agent: ChildProcess;
  readonly #agentEnded: Promise<void>;
  readonly #servers = new Map<number, Server>();
  #previous: Promise<unknown> = Promise.resolve();

  private constructor() {
    const agent = [process.execPath, "--import", "tsx", AGENT];
    const setUp = ["sh", "-c", 'PATH="$PATH:/usr/sbin:/sbin" ip link set lo up && exec "$@"', "sh"];
    this.#agent = spawn(
      "unshare",
      [...(IS_ROOT ? [] : ["--map-root-user"]), "--net", ...setUp, ...agent],
      { cwd: PROJECT_DIR, stdio: ["ignore", "inherit", "inherit", "ipc"] },
    );
    this.#agentEnded = new Promise((resolve) => this.#agent.once("exit", () => resolve()));
  }

  static async create(): Promise<Namespace> {
    await debianPackages(["iproute2", "util-linux"]);
    const namespace = new Namespace();
    await namespace.#answer();
    return namespace;
  }

  /** Runs a command inside. The system kills it when this process ends, however that happens. */
  spawn(command: string, args: string[], options: SpawnOptions): ChildProcess {
    const enter = ["--target", String(this.#agent.pid), "--net"];
    if (!IS_ROOT) enter.push("--user", "--preserve-credentials");
    return spawn(
      "nsenter",
      [...enter, "setpriv", "--pdeathsig", "KILL", command, ...args],
      options,
    );
  }

  /** Makes a port inside reachable at the same number of this machine's loopback. */
  async publish(port: number): Promise<void> {
    const server = createServer().listen(port, "127.0.0.1");
    await once(server, "listening");
    await this.#ask(port, server).finally(() => server.close());
  }

  /** Makes a port of this machine's loopback reachable at the same number inside. */
  async admit(port: number): Promise<void> {
    if (this.#servers.has(port)) return;
    const server = await this.#ask(port);
    relay(server, port);
    this.#servers.set(port, server);
  }

  async close(): Promise<void> {
    for (const server of this.#servers.values()) server.close();
    this.#agent.kill("SIGKILL");
    await this.#agentEnded;
  }

  /** One question at a time, so that the next message is its answer. */
  #ask(port: number, server?: Server): Promise<Server> {
    const answer = this.#previous.then(() => {
      this.#agent.send(port, server);
      return this.#answer();
    });
    this.#previous = answer;
    return answer;
  }

  async #answer(): Promise<Server> {
    const message = await Promise.race([once(this.#agent, "message"), this.#agentEnded]);
    if (message) return message[1];
    throw new Error("The network namespace failed. It needs root or unprivileged user namespaces.");
  }
}
