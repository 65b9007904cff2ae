"""Client for Headrace: write time series, run SQL and consume subscriptions."""

from headrace.client import Headrace, SqlResult, WriteResult
from headrace.errors import HeadraceError
from headrace.message import Message
from headrace.tablet import Category, Column, DataType, Precision, Tablet

__all__ = [
    "Category",
    "Column",
    "DataType",
    "Headrace",
    "HeadraceError",
    "Message",
    "Precision",
    "SqlResult",
    "Tablet",
    "WriteResult",
]
