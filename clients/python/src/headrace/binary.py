"""Version 1 of the binary tablet and poll reply, as docs/reference/formats.md specifies them."""

import json
import struct
from collections.abc import Callable, Sequence
from datetime import date, datetime
from itertools import accumulate, pairwise
from types import NoneType
from typing import Any, NamedTuple

from headrace.errors import HeadraceError
from headrace.tablet import Category, Column, DataType, Tablet
from headrace.value_rule import fit_number, remedy_for

BINARY_TYPE = "application/vnd.headrace.v1"

_VERSION = 1
_FRAME = struct.Struct("<2sBBIIIIIqq")
_POLL = struct.Struct("<2sBBI")
_TREE, _ALIGNED_TREE, _TABLE = range(3)
_CATEGORIES: tuple[Category, ...] = ("TAG", "FIELD", "ATTRIBUTE")
_NO_RANGE = (2**63 - 1, -(2**63))
_DATE_YEAR_MIN = 1000
_CELL_ERRORS = (struct.error, TypeError, ValueError, OverflowError)
#: For each type of number, the Python type that `struct` packs by the value rule as it is.
_PLAIN: dict[DataType, type] = {
    "INT32": int,
    "INT64": int,
    "TIMESTAMP": int,
    "FLOAT": float,
    "DOUBLE": float,
}


def _boolean(value: Any) -> int:
    if value not in (True, False):
        raise ValueError
    return int(value)


def _day(value: Any) -> int:
    if not isinstance(value, date) or isinstance(value, datetime) or value.year < _DATE_YEAR_MIN:
        raise ValueError
    return value.year * 10_000 + value.month * 100 + value.day


def _blob(value: Any) -> bytes:
    return bytes(memoryview(value))


def _date_of(day: int) -> date:
    return date(day // 10_000, day // 100 % 100, day % 100)


class _Codec(NamedTuple):
    code: int
    #: The `struct` letter of a value, or None when values vary in length.
    letter: str | None
    wanted: str
    encode: Callable[[Any], Any] | None = None
    decode: Callable[[Any], Any] | None = None


_CODECS: dict[DataType, _Codec] = {
    "BOOLEAN": _Codec(0, "B", "True or False", _boolean, bool),
    "INT32": _Codec(1, "i", "an int of 32 bits"),
    "INT64": _Codec(2, "q", "an int of 64 bits"),
    "FLOAT": _Codec(3, "f", "a number up to 3.4e38"),
    "DOUBLE": _Codec(4, "d", "a number"),
    "TEXT": _Codec(5, None, "a str", str.encode, bytes.decode),
    "TIMESTAMP": _Codec(8, "q", "an int of 64 bits"),
    "DATE": _Codec(9, "i", "a date from the year 1000 on", _day, _date_of),
    "BLOB": _Codec(10, None, "bytes", _blob),
    "STRING": _Codec(11, None, "a str", str.encode, bytes.decode),
}
_TYPES = {codec.code: type_ for type_, codec in _CODECS.items()}


def _padded(section: bytes) -> bytes:
    return section + bytes(-len(section) % 8)


def _pack(type_: DataType, cells: Sequence[Any], kinds: set[type]) -> bytes:
    """`kinds` are the Python types of the cells."""
    codec = _CODECS[type_]
    if type_ in _PLAIN and not kinds <= {_PLAIN[type_], NoneType}:
        cells = [None if cell is None else fit_number(cell, type_) for cell in cells]
    if codec.encode:
        cells = [None if cell is None else codec.encode(cell) for cell in cells]
    if NoneType in kinds:
        blank = 0 if codec.letter else b""
        cells = [blank if cell is None else cell for cell in cells]
    if codec.letter:
        return _padded(struct.pack(f"<{len(cells)}{codec.letter}", *cells))
    ends = struct.pack(f"<{len(cells)}I", *accumulate(map(len, cells)))
    return _padded(ends) + _padded(b"".join(cells))


def _refuse_cell(tablet: Tablet, column: Column, row: int) -> HeadraceError:
    cell = column.values[row]
    remedy = column.type in _PLAIN and column.type != "TIMESTAMP" and remedy_for(cell)
    return HeadraceError(
        "INVALID_VALUE",
        f"In {tablet.source!r}, column {column.name!r}, row {row}: {cell!r:.200} is not a valid "
        f"{column.type}. {remedy or 'Give ' + _CODECS[column.type].wanted}.",
        details={"column": column.name, "row": row},
    )


def _pack_column(tablet: Tablet, column: Column, kinds: set[type]) -> bytes:
    try:
        return _pack(column.type, column.values, kinds)
    except _CELL_ERRORS:
        # Packing a column at once is fast but does not tell which cell was at fault.
        for row, cell in enumerate(column.values):
            try:
                _pack(column.type, [cell], {type(cell)})
            except _CELL_ERRORS:
                raise _refuse_cell(tablet, column, row) from None
        raise


def _pack_times(tablet: Tablet) -> bytes:
    try:
        return struct.pack(f"<{len(tablet.timestamps)}q", *tablet.timestamps)
    except _CELL_ERRORS:
        times = Column("timestamps", "TIMESTAMP", tablet.timestamps)
    for row, time in enumerate(times.values):
        if time is None:
            raise _refuse_cell(tablet, times, row)
    return _pack_column(tablet, times, set(map(type, times.values)))


def _check_column(column: Column, rows: int) -> None:
    if column.type not in _CODECS:
        cause = f"has the type {column.type!r}, which is not one of {', '.join(_CODECS)}"
    elif column.category not in _CATEGORIES:
        cause = f"has the category {column.category!r}, not one of {', '.join(_CATEGORIES)}"
    elif len(column.values) != rows:
        cause = f"has {len(column.values)} values for {rows} timestamps"
    else:
        return
    raise HeadraceError("INVALID_REQUEST", f"Column {column.name!r} {cause}.")


def _pack_name(name: Any) -> bytes:
    try:
        text = str.encode(name)
        return struct.pack("<H", len(text)) + text
    except _CELL_ERRORS:
        raise HeadraceError("INVALID_PATH", f"{name!r:.200} is not a legal name.") from None


def encode_tablet(tablet: Tablet) -> bytes:
    rows = len(tablet.timestamps)
    sections = [_pack_times(tablet)]
    descriptors = bytearray()
    points = 0
    for column in tablet.columns:
        _check_column(column, rows)
        kinds = set(map(type, column.values))
        has_nulls = NoneType in kinds
        nulls = bytes([cell is None for cell in column.values]) if has_nulls else b""
        descriptors += bytes(
            (_CODECS[column.type].code, _CATEGORIES.index(column.category), has_nulls)
        )
        if column.category == "FIELD":
            points += rows - nulls.count(1)
        if has_nulls:
            sections.append(_padded(nulls))
        sections.append(_pack_column(tablet, column, kinds))

    is_tree = tablet.model == "tree"
    names = [tablet.device] if is_tree else [tablet.database, tablet.table]
    names += [column.name for column in tablet.columns]
    schema = _padded(bytes(descriptors) + b"".join(map(_pack_name, names)))
    header_bytes = _FRAME.size + len(schema)
    fixed = _FRAME.pack(
        b"HT",
        _VERSION,
        (_ALIGNED_TREE if tablet.aligned else _TREE) if is_tree else _TABLE,
        header_bytes + sum(map(len, sections)),
        header_bytes,
        rows,
        points,
        len(tablet.columns),
        *((int(min(tablet.timestamps)), int(max(tablet.timestamps))) if rows else _NO_RANGE),
    )
    return b"".join((fixed, schema, *sections))


class _Reader:
    def __init__(self, data: bytes, at: int) -> None:
        self._data = data
        self.at = at

    def take(self, length: int) -> bytes:
        if self.at + length > len(self._data):
            raise ValueError("it is cut off")
        self.at += length
        return self._data[self.at - length : self.at]

    def section(self, length: int) -> bytes:
        self.take(-self.at % 8)
        return self.take(length)

    def numbers(self, letter: str, count: int) -> list[Any]:
        layout = struct.Struct(f"<{count}{letter}")
        return list(layout.unpack(self.section(layout.size)))

    def name(self) -> str:
        return self.take(int.from_bytes(self.take(2), "little")).decode()

    def cells(self, codec: _Codec, rows: int, has_nulls: bool) -> list[Any]:
        nulls = self.section(rows) if has_nulls else None
        cells = self.numbers(codec.letter or "I", rows)
        if not codec.letter:
            content = self.section(cells[-1] if rows else 0)
            cells = [content[start:end] for start, end in pairwise([0, *cells])]
        if nulls:
            cells = [None if null else cell for null, cell in zip(nulls, cells, strict=True)]
        if codec.decode:
            cells = [None if cell is None else codec.decode(cell) for cell in cells]
        return cells


def _check_start(magic: bytes, version: int, wanted: bytes) -> None:
    if magic != wanted:
        raise ValueError(f"it does not start with {wanted!r}")
    if version != _VERSION:
        raise ValueError(f"it is of version {version}, so upgrade this client")


def _read_tablet(frame: bytes) -> Tablet:
    magic, version, kind, frame_bytes, _, rows, _, count, _, _ = _FRAME.unpack_from(frame)
    _check_start(magic, version, b"HT")
    if frame_bytes != len(frame) or kind > _TABLE:
        raise ValueError("its length or kind is wrong")
    reader = _Reader(frame, _FRAME.size)
    descriptors = list(struct.iter_unpack("BB?", reader.take(3 * count)))
    first = reader.name()
    table = reader.name() if kind == _TABLE else None
    names = [reader.name() for _ in descriptors]
    timestamps = reader.numbers("q", rows)
    columns = []
    for name, (code, category, has_nulls) in zip(names, descriptors, strict=True):
        cells = reader.cells(_CODECS[_TYPES[code]], rows, has_nulls)
        columns.append(Column(name, _TYPES[code], cells, _CATEGORIES[category]))
    if kind == _TABLE:
        return Tablet(database=first, table=table, timestamps=timestamps, columns=columns)
    aligned = kind == _ALIGNED_TREE
    return Tablet(device=first, aligned=aligned, timestamps=timestamps, columns=columns)


def decode_tablet(frame: bytes) -> Tablet:
    try:
        return _read_tablet(frame)
    except (struct.error, ValueError, LookupError) as error:
        raise HeadraceError("BAD_REPLY", f"The binary tablet is malformed: {error}.") from error


def decode_poll(reply: bytes) -> tuple[list[dict[str, Any]], bool]:
    """The messages, each with its `frames` as bytes, and whether the topic is done."""
    try:
        magic, version, done, index_bytes = _POLL.unpack_from(reply)
        _check_start(magic, version, b"HP")
        reader = _Reader(reply, _POLL.size)
        messages: list[dict[str, Any]] = json.loads(reader.take(index_bytes))
        for message in messages:
            message["frames"] = [reader.section(length) for length in message["frames"]]
    except (struct.error, ValueError, LookupError, TypeError) as error:
        raise HeadraceError("BAD_REPLY", f"The poll reply is malformed: {error}.") from error
    return messages, bool(done)
