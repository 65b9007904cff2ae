"""Publishes with paho: device.py PORT TRANSPORT VERSION DEVICE. Prints what the broker answered."""

import json
import sys
import threading

import paho.mqtt.client as mqtt

port, transport, version, device = sys.argv[1:]
is_5 = version == "5"
client = mqtt.Client(
    mqtt.CallbackAPIVersion.VERSION2,
    transport=transport,
    protocol=mqtt.MQTTv5 if is_5 else mqtt.MQTTv311,
)
client.username_pw_set("root", "root")
if not is_5:
    client.will_set("status", "offline", retain=True)

reasons = {}
granted = []
subscribed = threading.Event()


def on_subscribe(_client, _data, _id, codes, _properties):
    granted.extend(code.is_failure for code in codes)
    subscribed.set()


client.on_publish = lambda _client, _data, id, reason, _properties: reasons.update({id: str(reason)})
client.on_subscribe = on_subscribe
client.connect("127.0.0.1", int(port))
client.loop_start()


def reading(time, value):
    return json.dumps({"device": device, "timestamp": time, "measurements": ["v"], "values": [value]})


sent = [client.publish("any", reading(time, time / 2), qos=1) for time in range(200)]
sent.append(client.publish("any", reading(200, "text"), qos=1))
sent.append(client.publish("any", reading(201, float("inf")), qos=1 if is_5 else 2))
for message in sent:
    message.wait_for_publish(60)
client.subscribe("#")
subscribed.wait(60)
client.disconnect()
client.loop_stop()
print(json.dumps({"last": [reasons[it.mid] for it in sent[-3:]], "refused": granted}))
