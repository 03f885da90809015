"""Rows that share a band key, found by a shuffle of packed (key, row) pairs."""

import numpy as np

from lakesieve.kernels.jit import Array, U, kernel, table_size


def scattered(keys: Array, rows: Array, reducers: int) -> tuple[Array, Array]:
    """(key, row) pairs grouped by the reducer that owns the key, and each reducer's offset."""
    pairs = np.empty((keys.size, 2), np.uint64)
    return pairs, _scatter(keys, rows, U(reducers), pairs)


@kernel
def _scatter(keys: Array, rows: Array, reducers: np.uint64, pairs: Array) -> Array:
    offsets = np.zeros(np.int64(reducers) + 1, np.int64)
    for row in range(len(rows)):
        for key in keys[row]:
            offsets[((key >> U(32)) * reducers >> U(32)) + U(1)] += 1
    for reducer in range(1, len(offsets)):
        offsets[reducer] += offsets[reducer - 1]
    free = offsets.copy()
    for row in range(len(rows)):
        for key in keys[row]:
            owner = (key >> U(32)) * reducers >> U(32)
            pairs[free[owner], 0], pairs[free[owner], 1] = key, U(rows[row])
            free[owner] += 1
    return offsets


@kernel
def links(pairs: Array) -> Array:
    """One link from each row of a bucket to its first row: linear however full the bucket is."""
    table = np.zeros(table_size(len(pairs)), np.uint32)
    mask = U(len(table) - 1)
    found, count = np.empty((len(pairs), 2), np.int64), 0
    for at in range(len(pairs)):
        key = pairs[at, 0]
        slot = key & mask
        while table[slot] and pairs[table[slot] - 1, 0] != key:
            slot = (slot + U(1)) & mask
        if table[slot] == 0:
            table[slot] = at + 1
            continue
        row, first = np.int64(pairs[at, 1]), np.int64(pairs[table[slot] - 1, 1])
        if count == 0 or found[count - 1, 0] != row or found[count - 1, 1] != first:
            found[count, 0], found[count, 1] = row, first
            count += 1
    return found[:count]
