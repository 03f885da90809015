"""The groups that a row belongs to: its user, its session, its source document."""

import unicodedata
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakesieve.errors import InputError
from lakesieve.kernels.buffers import as_numpy, listed
from lakesieve.kernels.jit import Array
from lakesieve.kernels.patterns import leaves, matching
from lakesieve.records import columns, json_text
from lakesieve.records.layouts import folded
from lakesieve.records.options import Reading
from lakesieve.records.spellings import SEVERAL

# What redaction leaves of an email, a phone number and the like.
PLACEHOLDER = r"^(?:\[[A-Z][A-Z_]*_\d\]|user\d@example\.com)$"


def of_rows(batch: pa.RecordBatch, options: Reading, strict: bool = True) -> pa.Array:
    """A list of `column=value` for each row. A blank is no group."""
    found = [(np.empty(0, np.int64), pa.array([], pa.string()))]
    for name in filter(None, (columns.find(batch.schema, name) for name in options.group)):
        for values, owners in _values(batch[name], name):
            if strict:
                _require_unredacted(values, name)
            filled = as_numpy(pc.not_equal(values, "").fill_null(False))
            keys = pc.binary_join_element_wise(folded(name), values.filter(filled), "=")
            found.append((owners[filled], keys))
    return listed(found, len(batch))


def single_values(batch: pa.RecordBatch, name: str) -> pa.Array:
    """A column of names or labels as text, the same however it was saved. Blanks are null."""
    if not (own := columns.find(batch.schema, name)):
        return pa.nulls(len(batch), pa.string())
    column = batch[own]
    is_nested = pa.types.is_nested(column.type) or column.type == pa.binary()
    if not is_nested:
        distinct = column.dictionary_encode()
        text = pc.utf8_trim_whitespace(_composed(_as_text(distinct.dictionary)))
    if is_nested or matching(text, SEVERAL).any():
        raise InputError(
            f"column {own!r} holds several values a row: multi-label data is not supported"
        )
    _require_unredacted(text, own)
    return pc.if_else(pc.is_in(text, pa.array(["", "NaN"])), None, text).take(distinct.indices)


def _composed(texts: pa.Array) -> pa.Array:
    if not matching(texts, r"\pM|\p{Hangul}").any():
        return texts
    return pa.array(
        [own and unicodedata.normalize("NFC", own) for own in texts.to_pylist()], pa.string()
    )


def _require_unredacted(values: pa.Array, name: str) -> None:
    if matching(values, PLACEHOLDER).any():
        raise InputError(
            f"the group column {name!r} was redacted, so its groups are lost: "
            "curate the original with --group, which gives pseudonyms to single values"
        )


def _values(column: pa.Array, name: str) -> Iterator[tuple[pa.Array, Array]]:
    """A list, also one that is stored as JSON text, is a group for each of its members."""
    if not pa.types.is_list(column.type) and (
        pa.types.is_nested(column.type) or column.type == pa.binary()
    ):
        raise InputError(f"the group column {name!r} holds {column.type}, not names or numbers")
    for values, owners in leaves(column, np.arange(len(column))):
        texts, rows = json_text.members(_as_text(values), owners)
        yield pc.utf8_trim_whitespace(texts), rows


def _as_text(column: pa.Array) -> pa.Array:
    """pandas turns a column of ids with a gap into floats, and saves 7 as 7.0."""
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
        whole = pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), 2.0**63))
        numbers = pc.if_else(whole, column, None).cast(pa.int64(), safe=False)
        return pc.coalesce(numbers.cast(pa.string()), column.cast(pa.string()))
    return pc.replace_substring_regex(column.cast(pa.string()), r"^(\d+)\.0$", r"\1")
