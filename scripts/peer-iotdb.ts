/** `npm run peer:iotdb`: a real IoTDB to try things against, until interrupted. */
import { once } from "node:events";
import { parseArgs } from "node:util";
import { IOTDB_VERSION, startIotdb } from "../test/interop/support/iotdb.ts";

const { values } = parseArgs({
  options: {
    "rest-port": { type: "string", default: "18080" },
    "thrift-port": { type: "string", default: "6667" },
  },
});

console.log(`Starting Apache IoTDB ${IOTDB_VERSION}...`);
const iotdb = await startIotdb({
  restPort: Number(values["rest-port"]),
  thriftPort: Number(values["thrift-port"]),
});
console.log(`REST    ${iotdb.restUrl}
Thrift  127.0.0.1:${iotdb.thriftPort}
Login   root / root
Files   ${iotdb.homeDir} (removed when it stops)`);

await Promise.race([once(process, "SIGINT"), once(process, "SIGTERM")]);
await iotdb.stop();
