/** Installs from Debian whichever tools for the real peers this machine lacks. */
import { debianPackages, run } from "../test/interop/support/tools.ts";

const TOOLS = [
  { command: "javac", args: ["-version"], debian: "default-jdk-headless" },
  { command: "mvn", args: ["-version"], debian: "maven" },
  { command: "python3", args: ["-c", "import ensurepip, venv"], debian: "python3-venv" },
];

for (const { command, args, debian } of TOOLS) {
  await run(command, args).catch(() => debianPackages([debian]));
}
