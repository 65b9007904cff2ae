"""Prints, as JSON, what pyarrow or DuckDB reads from a lake: `read.py pyarrow DIR` or `read.py duckdb SQL`."""

import json
import math
import struct
import sys

import duckdb
import pyarrow as pa
import pyarrow.dataset as ds


def spell(value: object) -> object:
    """Text that loses nothing: a float is its bits, and so keeps the sign of zero."""
    if isinstance(value, float):
        return "NaN" if math.isnan(value) else struct.pack(">d", value).hex()
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, int):
        return str(int(value))
    return None if value is None else str(value)


def cells(column: pa.ChunkedArray) -> list[object]:
    exact = column.cast(pa.int64()) if pa.types.is_timestamp(column.type) else column
    return [spell(value) for value in exact.to_pylist()]


def main(reader: str, subject: str) -> None:
    if reader == "pyarrow":
        table = ds.dataset(subject, format="parquet", partitioning="hive").to_table()
    else:
        table = pa.table(duckdb.sql(subject).arrow())
    types = [[field.name, str(field.type)] for field in table.schema]
    print(json.dumps({"types": types, "rows": list(zip(*map(cells, table.columns), strict=True))}))


main(*sys.argv[1:])
