"""DuckDB on one thread over Parquet, for engines.ts. Arguments: the table, the number of sensors."""

import json
import sys
import time

import duckdb
import numpy

TABLE, SENSORS = sys.argv[1], int(sys.argv[2])
connection = duckdb.connect()
connection.execute("SET threads = 1; SET parquet_metadata_cache = true")


def load(path: str) -> None:
    numbers = numpy.fromfile(path, "<f8")
    parts = []
    at = 0
    while at < len(numbers):
        device, first, step, rows = (int(number) for number in numbers[at : at + 4])
        values = numbers[at + 4 : at + 4 + SENSORS * rows].reshape(SENSORS, rows)
        parts.append([first + step * numpy.arange(rows), numpy.full(rows, device), *values])
        at += 4 + SENSORS * rows
    names = ["time", "device", *(f"s{sensor}" for sensor in range(SENSORS))]
    columns = {name: numpy.concatenate([part[at] for part in parts]) for at, name in enumerate(names)}
    connection.register("loaded", columns)
    # Sorted as a TsFile is, so that it can skip row groups by device.
    rows = "SELECT * REPLACE (printf('d%03d', device) AS device) FROM loaded ORDER BY 2, 1"
    connection.execute(f"COPY ({rows}) TO 'readings.parquet'")
    connection.execute(f"CREATE VIEW {TABLE} AS FROM 'readings.parquet'")


for line in sys.stdin:
    command, _, rest = line.strip().split(" ", 2)
    if command == "load":
        load(rest)
    start = time.perf_counter()
    result = connection.execute(rest).fetchall() if command == "ask" else []
    ms = 1000 * (time.perf_counter() - start)
    print("=", json.dumps({"ms": ms, "rows": result}), flush=True)
