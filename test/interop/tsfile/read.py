"""Prints every point of a TsFile through the official Python package."""

import datetime
import struct
import sys
from typing import Any

from tsfile import ColumnCategory, TsFileReader  # type: ignore

TIME_MIN = -(2**63)
TIME_MAX = 2**63 - 1


def text_of(value: Any) -> str:
    if isinstance(value, float):
        return str(struct.unpack(">q", struct.pack(">d", value))[0])
    if isinstance(value, datetime.date):
        return str(value.year * 10_000 + value.month * 100 + value.day)
    if isinstance(value, str):
        return value.encode().hex()
    if isinstance(value, bytes):
        return value.hex()
    return str(int(value))


def print_point(device: str, name: str, time: int, value: Any) -> None:
    if value is not None:
        sys.stdout.write(f"{device}\t{name}\t{time}\t{text_of(value)}\n")


def print_table(reader: Any, table: str, columns: list[Any]) -> None:
    names = [column.get_column_name() for column in columns]
    tag_count = sum(column.get_category() == ColumnCategory.TAG for column in columns)
    with reader.query_table(table, names, TIME_MIN, TIME_MAX) as rows:
        while rows.next():
            time, *cells = (
                rows.get_value_by_index(at + 1) for at in range(len(names) + 1)
            )
            tags = cells[:tag_count]
            while tags and tags[-1] is None:
                tags.pop()
            device = ".".join(
                [table, *("null" if tag is None else tag for tag in tags)]
            )
            for name, cell in zip(names[tag_count:], cells[tag_count:], strict=True):
                print_point(device, name, time, cell)


def print_tree(reader: Any) -> None:
    for device, schema in reader.get_all_timeseries_schemas().items():
        for series in schema.get_timeseries_list():
            name = series.get_timeseries_name()
            if name == "":
                continue
            with reader.query_timeseries(device, [name], TIME_MIN, TIME_MAX) as rows:
                while rows.next():
                    time, value = rows.get_value_by_index(1), rows.get_value_by_index(2)
                    print_point(device, name, time, value)


def main(path: str) -> None:
    with TsFileReader(path) as reader:
        tables = reader.get_all_table_schemas()
        for table, schema in tables.items():
            print_table(reader, table, schema.get_columns())
        if not tables:
            print_tree(reader)


if __name__ == "__main__":
    main(sys.argv[1])
