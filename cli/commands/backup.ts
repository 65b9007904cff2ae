import type { Command } from "commander";
import { type Manifest, readManifest } from "../backup/directory.ts";
import { restoreBackup } from "../backup/restore.ts";
import { takeBackup } from "../backup/take.ts";
import { connect, examples, report } from "../common.ts";
import { counted, printLine, printNote } from "../output.ts";

/** Either may run for long, and should outlast a restart of the service. */
const RETRY_MS = 15_000;

function summaryOf({ id, takenAt, points, files, topics, pipes }: Manifest): object {
  return { id, takenAt, points, files: files.length, topics: topics.length, pipes: pipes.length };
}

function contentsOf({ points, topics, pipes }: Manifest): string {
  return `${counted(points, "point")}, ${counted(topics.length, "topic")} and ${counted(pipes.length, "pipe")}`;
}

export function addBackup(program: Command): void {
  program
    .command("backup")
    .description("save data, schema, users, topics, pipes and discovery lists, as root")
    .argument("<dir>", "a new or empty directory")
    .addHelpText("after", examples("backup backups/monday"))
    .action(async (directory: string, _: unknown, command: Command) => {
      const manifest = await takeBackup(connect(command, { retryMs: RETRY_MS }), directory);
      report(command, summaryOf(manifest), () => {
        printLine(`Saved ${contentsOf(manifest)} in ${directory}.`);
        if (manifest.pipes.length + manifest.topics.length === 0) return;
        printNote("note: Secrets stay sealed. Keep HEADRACE_SECRET_KEY, which a restore needs.");
      });
    });

  program
    .command("restore")
    .description("load a backup into an empty deployment, as root; repeat it if interrupted")
    .argument("<dir>", "what backup made")
    .option("--skip-pipes", "leave the pipes out, as when the secret key is lost")
    .option("--skip-topics", "leave the topics out")
    .addHelpText("after", examples("restore backups/monday --url https://new.example.com"))
    .action(async (directory: string, options: Record<string, boolean>, command: Command) => {
      const manifest = await readManifest(directory);
      if (options.skipPipes) manifest.pipes = [];
      if (options.skipTopics) manifest.topics = [];
      const client = connect(command, { retryMs: RETRY_MS });
      const restored = await restoreBackup(client, directory, manifest);
      report(command, { ...summaryOf(manifest), restored }, () => {
        if (!restored) return printLine("This backup has been restored here already.");
        printLine(`Restored ${contentsOf(manifest)}, as of ${manifest.takenAt}.`);
        if (manifest.pipes.length === 0) return;
        printNote("note: The pipes are stopped. After START PIPE, each sends its history again.");
      });
    });
}
