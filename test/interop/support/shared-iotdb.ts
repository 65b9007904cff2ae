/**
 * The interop project's global set-up. Test files run in processes of their own, so this one owns
 * their IoTDBs: it starts each release at the first request for it and stops it when the run ends.
 */
import { messageOf } from "../../../core/errors.ts";
import { startRecorder } from "../../support/recorder.ts";
import { type Iotdb, JUDGE_OPTIONS, SHARED_IOTDB_VARIABLE, startIotdb } from "./iotdb.ts";

export default async function setUp(): Promise<() => Promise<void>> {
  const instances = new Map<string, Promise<Iotdb>>();
  const server = await startRecorder(async ({ path }) => {
    const [, version, action, port] = path.split("/");
    const headers = { "Content-Type": "application/json" };
    try {
      const starting =
        instances.get(version) ??
        startIotdb(version === JUDGE_OPTIONS.version ? JUDGE_OPTIONS : {});
      instances.set(version, starting);
      const iotdb = await starting;
      if (action === "restart") await iotdb.restart();
      if (action === "admit") await iotdb.admit(Number(port));
      return { status: 200, headers, body: JSON.stringify(iotdb) };
    } catch (error) {
      return { status: 500, headers, body: JSON.stringify(messageOf(error)) };
    }
  });
  process.env[SHARED_IOTDB_VARIABLE] = server.url;
  return async () => {
    await server.stop();
    // A failure to start has already failed the tests that asked.
    for (const starting of instances.values())
      await (await starting.catch(() => undefined))?.stop();
  };
}
