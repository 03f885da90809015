"""A column of times, however they are spelt, as microseconds since 1970 in UTC."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser

from lakesieve.errors import InputError
from lakesieve.records import columns
from lakesieve.records.options import Reading

NAIVE, AWARE = pa.timestamp("us"), pa.timestamp("us", "UTC")
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# A number under each bound counts seconds, milliseconds, microseconds or nanoseconds.
UNITS = ((1e11, 1e6), (1e14, 1e3), (1e17, 1.0), (float("inf"), 1e-3))
# 20240105 and 20240105093000 are dates, and so is any number that is too small for a Unix time.
UNIX_TIME = re.compile(r"(?!(?:19|20)\d\d[01]\d[0-3]\d\d{4,6}$)\d{9,19}(?:\.\d+)?")
CHINESE_UNITS = str.maketrans("年月日号时分秒", "--  :: ")


def of_rows(batch: pa.RecordBatch, options: Reading) -> pa.Array:
    name = options.time and columns.find(batch.schema, options.time)
    if not name:
        return pa.nulls(len(batch), pa.int64())
    return instants(batch[name], options.timezone, f"column {name!r}")


def cutoff(text: str | None, options: Reading) -> int | None:
    if text and not options.time:
        raise InputError("--cutoff needs --time COL")
    value: int | None = instants(pa.array([text or ""]), options.timezone, "--cutoff")[0].as_py()
    return value


def instants(column: pa.Array, zone: str | None, what: str) -> pa.Array:
    """A blank stays null. `what` names the values in an error."""
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        return _in_utc(column.cast(NAIVE) if pa.types.is_date(column.type) else column, zone, what)
    if pa.types.is_nested(column.type):
        raise InputError(f"{what} holds {column.type}, not times")
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
        with suppress(pa.ArrowInvalid):
            column = pc.round(column).cast(pa.int64())
    text = pc.utf8_trim_whitespace(column.cast(pa.string()))
    text = pc.if_else(pc.equal(text, ""), None, text)
    for kind in (AWARE, NAIVE):
        try:
            return _in_utc(text.cast(kind), zone, what)
        except pa.ArrowInvalid:
            continue
    distinct = text.dictionary_encode()
    return _spelt(distinct.dictionary.to_pylist(), zone, what).take(distinct.indices)


def shown(microseconds: int) -> str:
    return (EPOCH + timedelta(microseconds=microseconds)).isoformat()


def _in_utc(times: pa.Array, zone: str | None, what: str) -> pa.Array:
    if times.type.tz is None and times.null_count < len(times):
        if not zone:
            raise InputError(f"{what} states no time zone: pass --timezone, such as UTC")
        # An hour that the clocks repeat or skip counts as the later one, the safe side of a cut.
        times = pc.assume_timezone(times, zone, ambiguous="latest", nonexistent="latest")
    return times.cast(pa.int64())


def _spelt(texts: list[str], zone: str | None, what: str) -> pa.Array:
    times = [_parsed(text, what) for text in texts]
    naive = pa.array([None if time.tzinfo else time for time in times], NAIVE)
    aware = pa.array([time if time.tzinfo else None for time in times], AWARE)
    return pc.coalesce(_in_utc(naive, zone, what), _in_utc(aware, zone, what))


def _parsed(text: str, what: str) -> datetime:
    if UNIX_TIME.fullmatch(text):
        scale = next(scale for bound, scale in UNITS if float(text) < bound)
        return EPOCH + timedelta(microseconds=round(float(text) * scale))
    plain = text.translate(CHINESE_UNITS).strip(" :") if "年" in text else text
    # dateutil would take UTC+8 for eight hours behind.
    plain = re.sub(r"(?:UTC|GMT)(?=[+-]\d)", "", plain)
    year_first = bool(re.match(r"\d{4}", plain))
    try:
        # Two readings differ when the day and month could swap, or a part of the date is missing.
        one, other = (
            parser.parse(
                plain,
                default=datetime(2000 + n, n, n),
                dayfirst=n > 1 and not year_first,
                tzinfos=_zone,
            )
            for n in (1, 3)
        )
    except (ValueError, OverflowError):
        raise InputError(f"{what} holds {text[:60]!r}, which is not a time") from None
    if one != other:
        raise InputError(f"{what} holds {text[:60]!r}, which is ambiguous: write it as YYYY-MM-DD")
    time: datetime = one
    return time


def _zone(name: str | None, offset: int | None) -> int | None:
    """A name such as CST stands for several zones."""
    if name and offset is None:
        raise ValueError(name)
    return offset
