"""Vectors as Arrow lists, and in a coarse form whose sums are exact."""

import numpy as np
import pyarrow as pa

from lakesieve.kernels.jit import Array

VECTOR = pa.list_(pa.float32())
LEVELS = 127


def unit(vectors: Array) -> Array:
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64))
    found: Array = (vectors / np.maximum(lengths, 1e-30)[:, None].astype(np.float32)).astype(
        np.float32, copy=False
    )
    return found


def as_lists(vectors: Array) -> pa.Array:
    offsets = np.arange(len(vectors) + 1, dtype=np.int32) * vectors.shape[1]
    return pa.ListArray.from_arrays(offsets, pa.array(vectors.ravel(), pa.float32()))


def as_matrix(lists: pa.Array | pa.ChunkedArray, width: int | None = None) -> Array:
    """A null is a row of zeros."""
    chunks = lists.chunks if isinstance(lists, pa.ChunkedArray) else [lists]
    values = np.concatenate(
        [np.empty(0, np.float32), *(own.flatten().to_numpy() for own in chunks)]
    )
    count = len(lists) - lists.null_count
    filled = values.reshape(count, len(values) // count if count else width or 0)
    if not lists.null_count:
        return filled
    matrix = np.zeros((len(lists), filled.shape[1]), np.float32)
    matrix[lists.is_valid().to_numpy(zero_copy_only=False)] = filled
    return matrix


def coarse(vectors: Array) -> Array:
    """As small whole numbers. Their dot products are exact in float32, in any order, so what is
    decided by them does not depend on the batch, the engine or the processor."""
    largest = np.maximum(np.abs(vectors).max(axis=1, keepdims=True), 1e-30)
    found: Array = np.rint(vectors * (LEVELS / largest)).astype(np.int8)
    return found


def cosines(one: Array, other: Array) -> Array:
    """Of each row with its like, to four places."""
    found: Array = np.einsum("ij,ij->i", one, other, dtype=np.float64).round(4)
    return found
