"""Counting and finding 64-bit hashes."""

import numpy as np

from lakesieve.kernels.jit import Array, U, kernel, table_size


@kernel
def holders(values: Array, offsets: Array) -> Array:
    """For each value, how many of the sets `values[offsets[n]:offsets[n + 1]]` hold it."""
    table = table_of(values)[0]
    counts, last = np.zeros(len(values), np.int32), np.full(len(values), -1, np.int32)
    firsts = np.empty(len(values), np.int32)
    for owner in range(len(offsets) - 1):
        for at in range(offsets[owner], offsets[owner + 1]):
            firsts[at] = first = place_of(table, values, values[at])
            counts[first] += last[first] != owner
            last[first] = owner
    for at in range(len(values)):
        counts[at] = counts[firsts[at]]
    return counts


@kernel
def table_of(values: Array) -> tuple[Array, int]:
    """What `place_of` needs, and how many of the values are distinct."""
    table = np.zeros(table_size(len(values)), np.int32)
    mask, distinct = U(len(table) - 1), 0
    for at in range(len(values)):
        slot = values[at] >> U(2) & mask
        while table[slot] and values[table[slot] - 1] != values[at]:
            slot = (slot + U(1)) & mask
        if table[slot] == 0:
            table[slot] = at + 1
            distinct += 1
    return table, distinct


@kernel
def place_of(table: Array, values: Array, value: np.uint64) -> int:
    """Where the value first stands among the values, or -1."""
    mask = U(len(table) - 1)
    slot = value >> U(2) & mask
    while table[slot] and values[table[slot] - 1] != value:
        slot = (slot + U(1)) & mask
    return int(table[slot] - 1)
