import math
from base64 import b64encode
from datetime import date, datetime
from numbers import Integral, Real
from typing import Any

from headrace.errors import HeadraceError

Parameter = None | bool | int | float | str | bytes | date | datetime


def json_of_parameter(value: Parameter) -> Any:
    """A datetime without a zone is read in the statement's, as one written out would be."""
    if value is None or isinstance(value, (bool, str)):
        return value
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Real):
        number = float(value)
        spelled = "NaN" if math.isnan(number) else "Infinity" if number > 0 else "-Infinity"
        return {"type": "DOUBLE", "value": number if math.isfinite(number) else spelled}
    if isinstance(value, bytes):
        return {"type": "BLOB", "value": b64encode(value).decode()}
    if isinstance(value, datetime):
        return {"type": "TIMESTAMP", "value": value.isoformat()}
    if isinstance(value, date):
        return value.isoformat()
    raise HeadraceError("INVALID_REQUEST", f"A {type(value).__name__} cannot be a parameter.")
