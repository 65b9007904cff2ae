"""Usage: writer.py PORT CA_FILE. Over TLS, writes each range of times that it is given."""

import sys

from iotdb.Session import Session
from iotdb.utils.IoTDBConstants import TSDataType

# Only a session that is given a list of nodes connects again by itself.
session = Session.init_from_node_urls([f"localhost:{sys.argv[1]}"], use_ssl=True, ca_certs=sys.argv[2])
session.open()
for line in sys.stdin:
    start, end = map(int, line.strip("[]\n").split(","))
    for time in range(start, end):
        session.insert_record("root.killed.python", time, ["v"], [TSDataType.INT64], [time])
    print(end, flush=True)
