"""Numbers and truth values that are written as text, as in a CSV file."""

from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from lakesieve.errors import InputError
from lakesieve.records import columns

# By JSON Schema's names, the narrowest first.
TYPES = {"integer": pa.int64(), "number": pa.float64(), "boolean": pa.bool_()}
# pandas writes 7 as 7.0 in a column that has a gap.
INTEGER = r"^[-+]?\d{1,19}(?:\.0*)?$"
NUMBER = r"^[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf|infinity)$"
# As R, spreadsheets, databases and Python write a gap.
NO_VALUES = pa.array(["", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "\\N", "None"])
TRUTHS = pa.array(["false", "true", "0", "1"])


def is_widening(kind: pa.DataType, wider: pa.DataType) -> bool:
    alike = (own(kind) and own(wider) for own in (pa.types.is_integer, pa.types.is_floating))
    return any(alike) and kind.bit_width < wider.bit_width


def parsed(column: pa.Array, kind: pa.DataType) -> pa.Array:
    """Null where a value is not one of the kind."""
    if column.type == kind:
        return column
    if kind not in TYPES.values() or is_widening(column.type, kind):
        return column.cast(kind)
    if kind == pa.int64() and pa.types.is_floating(column.type):
        whole = pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), 2.0**63))
        return pc.if_else(whole, column, None).cast(kind, safe=False)
    text = pc.ascii_lower(pc.utf8_trim_whitespace(column.cast(pa.string())))
    if kind == pa.bool_():
        return pc.bit_wise_and(pc.index_in(text, TRUTHS), 1).cast(kind)
    if kind != pa.int64():
        return _only(text, NUMBER).cast(kind)
    digits = pc.utf8_ltrim(_only(text, INTEGER), "+")
    if pc.any(pc.match_substring(digits, ".")).as_py():
        digits = pc.replace_substring_regex(digits, r"\.0*$", "")
    wide = digits.cast(pa.decimal128(19, 0))
    fits = pc.less(pc.abs(wide), pa.scalar(Decimal(2**63), wide.type))
    return pc.if_else(fits, wide, None).cast(kind)


def _only(text: pa.Array, pattern: str) -> pa.Array:
    return pc.if_else(pc.match_substring_regex(text, pattern), text, None)


def numbers(batch: pa.RecordBatch, name: str) -> pa.Array:
    """Null where the value is blank or not finite."""
    if not (own := columns.find(batch.schema, name)):
        return pa.nulls(len(batch), pa.float64())
    column = batch[own]
    column = column.cast(pa.int8()) if column.type == pa.bool_() else column
    text = columns.as_text(pa.record_batch({own: column}), own)
    found = parsed(text, pa.float64())
    odd = text.filter(pc.and_(found.is_null(), pc.invert(pc.is_in(text, NO_VALUES))))
    if len(odd := odd.drop_null()):
        raise InputError(f"column {own!r} holds {odd[0].as_py()[:40]!r}, not a number")
    return pc.if_else(pc.is_finite(found), found, None)
