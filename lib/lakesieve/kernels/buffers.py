"""Views between Arrow's variable-length arrays and the flat NumPy arrays that kernels take."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from lakesieve.kernels.jit import Array


def frozen(values: Array) -> Array:
    """Numba compiles once more for each writable and read-only mix, so inputs are read-only."""
    view = np.ascontiguousarray(values).view()
    view.flags.writeable = False
    return view


def words(count: int) -> Array:
    """Room for 64-bit words from Arrow's pool, which reuses memory where NumPy would have the
    system clear fresh pages for every batch."""
    return np.frombuffer(pa.allocate_buffer(8 * max(int(count), 1)), np.uint64)[:count]


def as_numpy(array: pa.Array | pa.ChunkedArray) -> Array:
    return frozen(array.to_numpy(zero_copy_only=False))


def byte_spans(array: pa.Array) -> tuple[Array, Array]:
    """The bytes and offsets of a string or binary array, without a copy. A null is empty."""
    if array.null_count:
        array = array.fill_null("")
    _, offsets, data = array.buffers()
    wide = pa.types.is_large_binary(array.type) or pa.types.is_large_string(array.type)
    bounds = np.frombuffer(offsets or bytes(8), np.int64 if wide else np.int32)
    bounds = bounds[array.offset : array.offset + len(array) + 1]
    return frozen(np.frombuffer(data or b"", np.uint8)), frozen(bounds.astype(np.int64))


def blobs(values: Array, offsets: Array) -> pa.Array:
    """A binary array whose n-th value is the bytes of `values[offsets[n]:offsets[n + 1]]`."""
    width = values.itemsize * int(np.prod(values.shape[1:]))
    bounds = (offsets * width).astype(np.int32)
    buffers = [None, pa.py_buffer(bounds), pa.py_buffer(values)]
    return pa.Array.from_buffers(pa.binary(), len(offsets) - 1, buffers)


def blob_words(array: pa.Array | pa.ChunkedArray) -> Array:
    """All the 64-bit words in a binary column, end to end."""
    chunks = array.chunks if isinstance(array, pa.ChunkedArray) else [array]
    spans = [byte_spans(chunk) for chunk in chunks if len(chunk)]
    pieces = [data[offsets[0] : offsets[-1]] for data, offsets in spans]
    return frozen(np.concatenate([np.empty(0, np.uint8), *pieces]).view(np.uint64))


def listed(pieces: Sequence[tuple[Array, pa.Array]], rows: int) -> pa.Array:
    """A list for each row, from pieces of values with the rows that they belong to."""
    owners, values = zip(*pieces, strict=True)
    every = np.concatenate(owners)
    offsets = offsets_of(np.bincount(every, minlength=rows)).astype(np.int32)
    order = np.argsort(every, kind="stable")
    return pa.ListArray.from_arrays(offsets, pa.concat_arrays(values).take(order))


def offsets_of(sizes: Array) -> Array:
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=offsets[1:])
    return frozen(offsets)
