"""The groups that a row belongs to: its user, its session, its source document."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakesieve.errors import InputError
from lakesieve.kernels.buffers import as_numpy, listed
from lakesieve.kernels.patterns import matching
from lakesieve.records import columns
from lakesieve.records.layouts import folded
from lakesieve.records.options import Reading

# What redaction leaves of an email, a phone number and the like.
PLACEHOLDER = r"^(?:\[[A-Z][A-Z_]*_\d\]|user\d@example\.com)$"


def of_rows(batch: pa.RecordBatch, options: Reading) -> pa.Array:
    """A list of `column=value` for each row. A blank is no group."""
    found = [(np.empty(0, np.int64), pa.array([], pa.string()))]
    for name in filter(None, (columns.find(batch.schema, name) for name in options.group)):
        values = pc.utf8_trim_whitespace(_as_text(batch, name))
        if matching(values, PLACEHOLDER).any():
            raise InputError(
                f"the group column {name!r} was redacted, so its groups are lost: "
                "curate the original with --group, which gives it pseudonyms"
            )
        filled = as_numpy(pc.not_equal(values, "").fill_null(False))
        keys = pc.binary_join_element_wise(folded(name), values.filter(filled), "=")
        found.append((np.flatnonzero(filled), keys))
    return listed(found, len(batch))


def _as_text(batch: pa.RecordBatch, name: str) -> pa.Array:
    """pandas turns a column of ids with a gap into floats, and saves 7 as 7.0."""
    column = batch[name]
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
        whole = pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), 2.0**63))
        numbers = pc.if_else(whole, column, None).cast(pa.int64(), safe=False)
        return pc.coalesce(numbers.cast(pa.string()), column.cast(pa.string()))
    return pc.replace_substring_regex(columns.as_text(batch, name), r"^(\d+)\.0$", r"\1")
