"""Matching whole columns with RE2, which takes linear time and releases the GIL."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakesieve.kernels.buffers import as_numpy
from lakesieve.kernels.jit import Array


def matching(texts: pa.Array, pattern: str, among: Array | None = None) -> Array:
    """Which texts contain the pattern. Those outside `among` are not looked at."""
    if among is None or among.all():
        return as_numpy(pc.match_substring_regex(texts, pattern).fill_null(False))
    found = np.zeros(len(texts), bool)
    if among.any():
        found[among] = matching(texts.filter(among), pattern)
    return found


def leaves(array: pa.Array, owners: Array) -> Iterator[tuple[pa.Array, Array]]:
    """The flat arrays inside a column of any type, each with the rows that its values are in."""
    kind = array.type
    if pa.types.is_struct(kind):
        for child in array.flatten():
            yield from leaves(child, owners)
    elif pa.types.is_map(kind):
        entries = pa.struct([("key", kind.key_type), ("value", kind.item_type)])
        yield from leaves(array.cast(pa.list_(entries)), owners)
    elif pa.types.is_list(kind):
        sizes = as_numpy(pc.list_value_length(array).fill_null(0))
        yield from leaves(array.flatten(), np.repeat(owners, sizes))
    elif array.null_count < len(array):
        yield array, owners
