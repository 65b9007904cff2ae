"""The calls of the plugin's Table Model mode: table_mode.py PORT DATABASE, with statements as JSON on stdin."""

import json
import sys

from iotdb.table_session import TableSession, TableSessionConfig

port, database = sys.argv[1:]
session = TableSession(TableSessionConfig([f"127.0.0.1:{port}"], "root", "root", time_zone="UTC"))
results = []
for statement in json.load(sys.stdin):
    session.execute_non_query_statement(f'USE "{database}"')
    with session.execute_query_statement(statement, 60_000) as result:
        types = [it.name for it in result.get_column_types()]
        rows = json.loads(result.todf().to_json(orient="values", date_unit="ms"))
        results.append({"names": result.get_column_names(), "types": types, "rows": rows})
session.close()
print(json.dumps(results))
