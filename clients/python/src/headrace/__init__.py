"""Client for Headrace: write time series, run SQL and consume subscriptions."""

from headrace.batch import Row
from headrace.client import Headrace, SqlResult, WriteResult
from headrace.errors import HeadraceError
from headrace.message import Message
from headrace.tablet import Category, Column, DataType, Precision, Tablet
from headrace.writer import WriteFailure, Writer, WriterError, WriterTotals

__all__ = [
    "Category",
    "Column",
    "DataType",
    "Headrace",
    "HeadraceError",
    "Message",
    "Precision",
    "Row",
    "SqlResult",
    "Tablet",
    "WriteFailure",
    "WriteResult",
    "Writer",
    "WriterError",
    "WriterTotals",
]
