"""What a writer holds, and how it makes one request of it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from numbers import Integral, Real
from typing import Any

from headrace.binary import encode_tablet
from headrace.errors import HeadraceError
from headrace.tablet import Category, Column, DataType, Tablet


@dataclass(frozen=True, kw_only=True)
class Row:
    """The values at one time of a `device`, or of the `tags` in a `database` and `table`.

    None is left out. Unless `types` says otherwise, an int is an INT64 and a float a DOUBLE.
    """

    timestamp: int
    values: Mapping[str, Any]
    device: str | None = None
    aligned: bool = False
    database: str | None = None
    table: str | None = None
    tags: Mapping[str, str | None] = field(default_factory=dict)
    attributes: Mapping[str, str | None] = field(default_factory=dict)
    types: Mapping[str, DataType] = field(default_factory=dict)


Write = Row | Tablet | Mapping[str, Any]

# A bool is an int too, so it comes first.
_TYPES: list[tuple[type | tuple[type, ...], DataType]] = [
    (bool, "BOOLEAN"),
    (Integral, "INT64"),
    (Real, "DOUBLE"),
    ((bytes, bytearray, memoryview), "BLOB"),
    (date, "DATE"),
]


@dataclass(frozen=True)
class Held:
    """A row or a tablet as it was when it was added."""

    given: Write
    #: Its device or table, however that was spelled.
    key: str
    frame: bytes
    #: Only for a row, which may share a tablet with others.
    row: Tablet | None


def _columns(row: Row, cells: Mapping[str, Any], category: Category) -> Iterable[Column]:
    text: DataType = "STRING" if row.device is None else "TEXT"
    for name, cell in cells.items():
        if cell is not None:
            guessed = next((type_ for kind, type_ in _TYPES if isinstance(cell, kind)), text)
            own = bytes(cell) if guessed == "BLOB" else cell
            yield Column(name, row.types.get(name, guessed), [own], category)


def _tablet_of_row(row: Row) -> Tablet:
    if not isinstance(row.values, Mapping):
        raise HeadraceError("INVALID_REQUEST", 'The values of a row are a dict, as {"rpm": 5}.')
    return Tablet(
        device=row.device,
        aligned=row.aligned,
        database=row.database,
        table=row.table,
        timestamps=[row.timestamp],
        columns=[
            *_columns(row, row.tags, "TAG"),
            *_columns(row, row.attributes, "ATTRIBUTE"),
            *_columns(row, row.values, "FIELD"),
        ],
    )


def hold(given: Write) -> Held:
    """Checks and copies it."""
    if isinstance(given, Row):
        tablet = _tablet_of_row(given)
    else:
        tablet = given if isinstance(given, Tablet) else Tablet.from_json(given)
    key = tablet.source.lower().replace("`", "")
    return Held(given, key, encode_tablet(tablet), tablet if isinstance(given, Row) else None)


def _shape(row: Tablet) -> object:
    columns = [(column.name, column.type, column.category) for column in row.columns]
    return row.device, row.aligned, row.database, row.table, columns


def _frame_of_rows(rows: list[Tablet]) -> bytes:
    columns = [
        replace(column, values=[row.columns[at].values[0] for row in rows])
        for at, column in enumerate(rows[0].columns)
    ]
    times = [row.timestamps[0] for row in rows]
    return encode_tablet(replace(rows[0], timestamps=times, columns=columns))


def encode_batch(batch: Iterable[Held]) -> bytes:
    """A row joins only the latest tablet of its device or table, so the later value wins."""
    parts: list[list[Tablet] | bytes] = []
    latest: dict[str, list[Tablet] | bytes] = {}
    for held in batch:
        open_ = latest.get(held.key)
        if held.row and isinstance(open_, list) and _shape(open_[0]) == _shape(held.row):
            open_.append(held.row)
        else:
            latest[held.key] = [held.row] if held.row else held.frame
            parts.append(latest[held.key])
    return b"".join(_frame_of_rows(part) if isinstance(part, list) else part for part in parts)
