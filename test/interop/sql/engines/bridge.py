"""Asks a DuckDB in memory: one line of JSON in, one out, with every cell as text."""

import json
import sys
import threading
from typing import Any

import duckdb

TYPES = {
    "INTEGER": "INT32",
    "BIGINT": "INT64",
    "HUGEINT": "INT64",
    "VARCHAR": "STRING",
}


def cell(value: Any) -> str | None:
    if value is None:
        return None
    if isinstance(value, bytes):
        return "0x" + value.hex()
    return json.dumps(value) if isinstance(value, (bool, float)) else str(value)


def answer(connection: duckdb.DuckDBPyConnection, request: dict[str, Any]) -> dict[str, Any]:
    timer = threading.Timer(request["timeoutMs"] / 1000, connection.interrupt)
    timer.start()
    try:
        if request.get("database"):
            connection.execute(f"USE {request['database']}")
        result = connection.execute(request["sql"])
        columns = [
            {"name": name, "type": TYPES.get(str(kind), str(kind))}
            for name, kind, *_ in result.description or []
        ]
        rows = [[cell(each) for each in row] for row in result.fetchall()]
        return {"columns": columns, "rows": rows}
    except duckdb.Error as error:
        return {"error": {"code": type(error).__name__, "message": str(error)}}
    finally:
        timer.cancel()


database = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
database.execute("SET error_on_division_by_zero = false")
for line in sys.stdin:
    print(json.dumps(answer(database, json.loads(line))), flush=True)
