import { type Command, Option } from "commander";
import { examples, parseName, parsePair } from "../common.ts";

export function addRelay(program: Command): void {
  program
    .command("relay")
    .description("write a topic, in order, into an IoTDB that the service cannot reach")
    .argument("<topic>", "with 'inclusion'='data', its deletions go too", parseName)
    .requiredOption("--to <host:port>", "IoTDB's Thrift address, or several with commas")
    .option(
      "--group <name>",
      "the group that keeps its place; one for each IoTDB",
      parseName,
      "relay",
    )
    .addOption(
      new Option("--to-user <name>", "the login on IoTDB").env("IOTDB_USER").default("root"),
    )
    .addOption(new Option("--to-password <text>", "root by default").env("IOTDB_PASSWORD"))
    .option("--sink <key=value>", "an attribute of iotdb-thrift-sink; repeatable", parsePair)
    .addHelpText(
      "after",
      examples(
        "relay farm --to 127.0.0.1:6667",
        "relay farm --to plant:6667 --group plant --sink ssl.enable=true",
      ),
    )
    .action(async (topic, flags, command) => {
      const { relay } = await import("../relay.ts");
      await relay(command, topic, flags);
    });
}
