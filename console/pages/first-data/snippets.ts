/** A first write by each protocol. Each reads its token from the environment, and so holds no secret. */
import { type Precision, TICKS_PER_MS } from "../../../core/time.ts";

export const SENDERS = ["HTTP", "MQTT", "Python", "Telegraf"] as const;
export type Sender = (typeof SENDERS)[number];

export interface Recipe {
  readonly about: string;
  readonly text: string;
}

export function recipesFor(origin: string, precision: Precision): Record<Sender, Recipe> {
  const { hostname, port, protocol } = new URL(origin);
  const isSecure = protocol === "https:";
  const nanosecondsPerTick = 1_000_000n / TICKS_PER_MS[precision];
  const now = `time.time_ns()${nanosecondsPerTick > 1n ? ` // ${nanosecondsPerTick}` : ""}`;
  return {
    HTTP: {
      about:
        "Paste this into a shell. The database and the series are created by their first point.",
      text: `curl '${origin}/v1/write' \\
  -H "Authorization: Bearer $HEADRACE_TOKEN" \\
  -d '{"device":"root.demo.pump1","measurements":["rpm"],"values":[1450.5]}'`,
    },
    MQTT: {
      about:
        "This address takes MQTT over WebSocket, here from Python after pip install paho-mqtt. For plain TCP, give headrace serve or headrace gateway --mqtt-port 1883.",
      text: `import json, os, time
import paho.mqtt.client as mqtt

client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, transport="websockets")
client.username_pw_set("", os.environ["HEADRACE_TOKEN"])${isSecure ? "\nclient.tls_set()" : ""}
client.connect("${hostname.replace(/^\[|\]$/g, "")}", ${port || (isSecure ? 443 : 80)})
client.loop_start()
reading = {"device": "root.demo.pump2", "timestamp": ${now},
           "measurements": ["rpm"], "values": [1450.5]}
sent = client.publish("readings", json.dumps(reading), qos=1)
sent.wait_for_publish(timeout=20)
print("Acknowledged" if sent.is_published() else "No answer. Check the token.")`,
    },
    Python: {
      about: "Install the client from a clone of Headrace, with pip install ./clients/python.",
      text: `import os, time
from headrace import Column, Headrace, Tablet

client = Headrace("${origin}", token=os.environ["HEADRACE_TOKEN"])
rpm = Column("rpm", "DOUBLE", [1450.5])
client.write([Tablet(device="root.demo.pump3", timestamps=[${now}], columns=[rpm])])`,
    },
    Telegraf: {
      about: "Add this to telegraf.conf. Each measurement becomes a table of the database demo.",
      text: `[[outputs.influxdb_v2]]
  urls = ["${origin}"]
  token = "\${HEADRACE_TOKEN}"
  organization = "any"
  bucket = "demo"`,
    },
  };
}
