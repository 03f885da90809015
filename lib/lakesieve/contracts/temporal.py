"""`x-time`: the keyword for a contract's dates and times, which JSON Schema cannot compare.

Its value has the `kind`, and may have a strptime `format`, the `zone` of values that state none,
whether they must be `zoned`, and one bound such as `minimum`.
"""

import operator
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakesieve.kernels.buffers import as_numpy
from lakesieve.kernels.jit import Array
from lakesieve.records.times import AWARE, EPOCH, NAIVE

KEYWORD = "x-time"
BOUNDS = {
    "minimum": operator.ge,
    "maximum": operator.le,
    "exclusiveMinimum": operator.gt,
    "exclusiveMaximum": operator.lt,
}
JAVA_LETTERS = {
    "yyyy": "%Y",
    "uuuu": "%Y",
    "yy": "%y",
    "MMMM": "%B",
    "MMM": "%b",
    "MM": "%m",
    "M": "%m",
    "dd": "%d",
    "d": "%d",
    "HH": "%H",
    "H": "%H",
    "hh": "%I",
    "h": "%I",
    "a": "%p",
    "mm": "%M",
    "ss": "%S",
    "EEEE": "%A",
    "EEE": "%a",
    **dict.fromkeys(["S", "SS", "SSS", "SSSSSS"], "%f"),
    **dict.fromkeys(["Z", "X", "XX", "XXX", "xx", "xxx"], "%z"),
}
SAFE_DATE = r"^[12]\d{3}-(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1\d|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30))$"
ISO = {"date": date.fromisoformat, "time": time.fromisoformat, "timestamp": datetime.fromisoformat}


def strptime_format(java: str) -> str:
    """The standard writes formats as Java does. Raises KeyError for letters that Python lacks."""

    def translated(match: re.Match[str]) -> str:
        return JAVA_LETTERS[match[0]] if match[2] else match[1]

    return re.sub(r"'([^']*)'|([A-Za-z])\2*", translated, java.replace("%", "%%"))


def microseconds(value: Any, spec: Mapping[str, Any]) -> int | None:
    """Since 1970, or for a time of day since midnight. None if it is not of the kind."""
    try:
        own = (
            datetime.strptime(value, spec["format"])
            if spec.get("format")
            else ISO[spec["kind"]](value)
        )
    except (TypeError, ValueError):
        return None
    if spec["kind"] == "time":
        clock = own.timetz() if isinstance(own, datetime) else own
        own = datetime.combine(EPOCH, clock)  # type: ignore[arg-type]
    elif not isinstance(own, datetime):
        own = datetime.combine(own, time())  # type: ignore[arg-type]
    if spec.get("zoned") not in (None, own.tzinfo is not None):
        return None
    zone = own.tzinfo or (ZoneInfo(spec["zone"]) if spec.get("zone") else UTC)
    return (own.replace(tzinfo=zone) - EPOCH) // timedelta(microseconds=1)


class Keyword:
    def __init__(self, parent: dict[str, Any], spec: Any, path: list[str | int]) -> None:
        self.spec = spec

    def validate(self, instance: Any) -> None:
        own, bounds = microseconds(instance, self.spec), BOUNDS.keys() & self.spec.keys()
        if own is None:
            if instance is not None and not bounds:
                raise ValueError(KEYWORD)
        elif not all(BOUNDS[name](own, self.spec[name]) for name in bounds):
            raise ValueError(KEYWORD)


def of_column(column: pa.Array, spec: Mapping[str, Any]) -> pa.Array:
    """As `microseconds`, where that can be told for the whole column at once; otherwise null."""
    is_typed = column.type in ((pa.date32(),) if spec["kind"] == "date" else (NAIVE, AWARE))
    is_iso = column.type == pa.string() and spec.get("format") in (None, "%Y-%m-%d")
    if spec["kind"] == "date" and is_iso:
        return pc.strptime(_if_iso_date(column), "%Y-%m-%d", "us", True).cast(pa.int64())
    if spec["kind"] == "timestamp" and column.type == pa.string() and not spec.get("format"):
        column, is_typed = _iso_times(column)
    if (
        not is_typed
        or spec["kind"] == "time"
        or spec.get("zoned") not in (None, column.type == AWARE)
    ):
        return pa.nulls(len(column), pa.int64())
    if column.type != AWARE:
        # An hour that the clocks repeat counts as the earlier one, as it does to `ZoneInfo`.
        column = pc.assume_timezone(
            column.cast(NAIVE),
            spec.get("zone") or "UTC",
            ambiguous="earliest",
            nonexistent="latest",
        )
    return column.cast(pa.int64())


def _if_iso_date(column: pa.Array) -> pa.Array:
    """Arrow would take February 30 for March 2, so the last days are left to Python."""
    return pc.if_else(pc.match_substring_regex(column, SAFE_DATE), column, None)


def _iso_times(column: pa.Array) -> tuple[pa.Array, bool]:
    for kind in (AWARE, NAIVE):
        with suppress(pa.ArrowInvalid):
            return column.cast(kind), True
    return column, False


def doubtful(column: pa.Array, specs: list[Mapping[str, Any]]) -> Array:
    """The values that may break one of the specs, which differ only in their bounds."""
    own = of_column(column, specs[0])
    passes, values = as_numpy(own.is_valid()), as_numpy(own.fill_null(0))
    for spec in specs:
        for name in BOUNDS.keys() & spec.keys():
            passes = passes & BOUNDS[name](values, spec[name])
    found: Array = as_numpy(column.is_valid()) & np.logical_not(passes)
    return found
