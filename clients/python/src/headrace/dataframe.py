"""Tablets to and from pandas. Only this module imports it, and only when it is used."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import pandas as pd

from headrace.errors import HeadraceError
from headrace.tablet import Category, Column, DataType, Precision, Tablet

# Nullable dtypes, since a null would otherwise turn 64-bit integers into rounded floats.
_DTYPES: dict[str, Any] = {
    "BOOLEAN": "boolean",
    "INT32": "Int32",
    "INT64": "Int64",
    "FLOAT": "float32",
    "DOUBLE": "float64",
    "TEXT": "string",
    "STRING": "string",
}
_INFERRED: dict[str, DataType] = {
    "boolean": "BOOLEAN",
    "integer": "INT64",
    "floating": "DOUBLE",
    "mixed-integer-float": "DOUBLE",
    "string": "STRING",
    "bytes": "BLOB",
    "date": "DATE",
    "datetime": "TIMESTAMP",
    "datetime64": "TIMESTAMP",
}
_NARROW: dict[str, DataType] = {
    **dict.fromkeys(("int8", "int16", "int32", "uint8", "uint16"), "INT32"),
    "float32": "FLOAT",
}
_NOT_A_TIME = -(2**63)


def series_of(type_: DataType, cells: Sequence[Any], precision: Precision) -> "pd.Series[Any]":
    if type_ != "TIMESTAMP":
        return pd.Series(cells, dtype=_DTYPES.get(type_, object))
    ticks = pd.Series([_NOT_A_TIME if cell is None else cell for cell in cells], dtype="int64")
    return pd.Series(pd.DatetimeIndex(ticks.to_numpy().view(f"datetime64[{precision}]"), tz="UTC"))


def frame_of_tablets(tablets: Sequence[Tablet], precision: Precision) -> pd.DataFrame:
    sources = [tablet.source for tablet in tablets for _ in tablet.timestamps]
    times = [time for tablet in tablets for time in tablet.timestamps]
    cells: dict[str, list[Any]] = {}
    types: dict[str, DataType] = {}
    start = 0
    for tablet in tablets:
        end = start + len(tablet.timestamps)
        for column in tablet.columns:
            if column.name not in cells:
                cells[column.name] = [None] * len(times)
            cells[column.name][start:end] = column.values
            # Where devices disagree on a type, cells stay the objects they are, as a BLOB's do.
            is_same = types.setdefault(column.name, column.type) == column.type
            types[column.name] = column.type if is_same else "BLOB"
        start = end
    index = pd.MultiIndex.from_arrays(
        [sources, series_of("TIMESTAMP", times, precision)], names=["source", "time"]
    )
    columns = {name: series_of(types[name], cells[name], precision).array for name in cells}
    return pd.DataFrame(columns, index=index)


def frame_of_rows(
    columns: Sequence[tuple[str, DataType]], rows: Sequence[Sequence[Any]], precision: Precision
) -> pd.DataFrame:
    # By position first, since a result may have one name twice.
    frame = pd.DataFrame(
        {
            at: series_of(type_, [row[at] for row in rows], precision)
            for at, (_, type_) in enumerate(columns)
        }
    )
    return frame.set_axis([name for name, _ in columns], axis="columns")


def _cells_of(series: "pd.Series[Any]") -> list[Any]:
    missing = series.isna().tolist()
    cells = series.astype(object).tolist()
    return [None if is_missing else cell for is_missing, cell in zip(missing, cells, strict=True)]


def _type_of(name: str, series: "pd.Series[Any]") -> DataType | None:
    """None when the column has no value to tell by."""
    if isinstance(series.dtype, pd.CategoricalDtype):
        series = series.astype(object)
    if series.isna().all():
        return None
    inferred = pd.api.types.infer_dtype(series.dropna())
    type_ = _NARROW.get(str(series.dtype).lower()) or _INFERRED.get(inferred)
    if type_ is None:
        raise HeadraceError(
            "INVALID_VALUE", f"Column {name!r} holds {inferred} values. Convert it to one type."
        )
    return type_


def _ticks_of(name: str, series: "pd.Series[Any]", precision: Precision) -> list[Any]:
    if pd.api.types.infer_dtype(series) not in ("datetime", "datetime64"):
        return _cells_of(series)
    times = pd.DatetimeIndex(pd.to_datetime(series, utc=True)).tz_localize(None).to_numpy()
    rounded = times.astype(f"datetime64[{precision}]")
    # Rounding could give two rows one time, and the later would overwrite the earlier.
    if (rounded.astype(times.dtype).view("int64") != times.view("int64")).any():
        raise HeadraceError(
            "INVALID_VALUE",
            f"Column {name!r} has times that are not whole {precision} within 64 bits. "
            f"Round them first, with .floor({precision!r}).",
        )
    ticks = rounded.view("int64")
    return [None if tick == _NOT_A_TIME else tick for tick in ticks.tolist()]


def columns_of_frame(
    frame: pd.DataFrame,
    *,
    time: str | None,
    tags: Collection[str],
    attributes: Collection[str],
    types: Mapping[str, DataType],
    precision: Precision,
) -> tuple[list[int], list[Column]]:
    """The timestamps and the columns. NaN, NaT and NA are nulls."""
    for wanted in (*tags, *attributes, *types, *([] if time is None else [time])):
        if wanted not in frame.columns:
            raise HeadraceError("INVALID_REQUEST", f"The frame has no column {wanted!r}.")
    if time is None and "time" in frame.columns:
        time = "time"
    if time is not None:
        times = frame[time]
    elif "time" in frame.index.names:
        times = frame.index.get_level_values("time").to_series()
    elif isinstance(frame.index, pd.DatetimeIndex):
        times = frame.index.to_series()
    else:
        raise HeadraceError(
            "INVALID_REQUEST",
            "The frame has no times. Give it a DatetimeIndex, or name their column with time=.",
        )

    columns = []
    for label, series in frame.items():
        name = str(label)
        category: Category = (
            "TAG" if name in tags else "ATTRIBUTE" if name in attributes else "FIELD"
        )
        if name == time:
            continue
        type_ = "STRING" if category != "FIELD" else types.get(name) or _type_of(name, series)
        # Guessing the type of a column with no value would fix the guess in the schema.
        if type_ is None:
            continue
        cells = _ticks_of(name, series, precision) if type_ == "TIMESTAMP" else _cells_of(series)
        columns.append(Column(name, type_, cells, category))
    return _ticks_of(time or "time", times, precision), columns
