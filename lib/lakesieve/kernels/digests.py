"""128-bit hashes of Arrow values of any type. Row ids rest on them, so they must not change."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from lakesieve.kernels.buffers import as_numpy, blobs, byte_spans, offsets_of
from lakesieve.kernels.jit import GOLDEN, Array, U, kernel, mix, mixed

SEEDS = np.array([0x243F6A8885A308D3, 0x13198A2E03707344], np.uint64)
HEX_PAIRS = np.frombuffer(bytes(range(256)).hex().encode(), np.uint16)


def row_digests(batch: pa.RecordBatch) -> Array:
    """Two words a row. The order of the columns, and columns that are null, make no difference."""
    total = np.zeros((batch.num_rows, 2), np.uint64)
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        named = mixed(digests(column) + U(xxhash.xxh3_64_intdigest(name.encode())))
        total += named * as_numpy(column.is_valid())[:, None]
    return total


def digests(array: pa.Array) -> Array:
    """Two words a value; both are zero for a null."""
    kind = array.type
    if pa.types.is_struct(kind):
        words = row_digests(pa.RecordBatch.from_struct_array(array)) + SEEDS
    elif pa.types.is_map(kind):
        entries = pa.struct([("key", kind.key_type), ("value", kind.item_type)])
        words = _list_digests(array.cast(pa.list_(entries)))
    elif pa.types.is_list(kind):
        words = _list_digests(array)
    elif pa.types.is_floating(kind):
        words = mixed(as_numpy(array.cast(pa.float64())).view(np.uint64)[:, None] + SEEDS)
    else:
        if pa.types.is_timestamp(kind):
            array = array.cast(pa.int64())
        words = np.empty((len(array), 2), np.uint64)
        _hash_bytes(*byte_spans(array if kind == pa.binary() else array.cast(pa.string())), words)
    masked: Array = words * as_numpy(array.is_valid())[:, None]
    return masked


def hex_text(words: Array) -> pa.Array:
    """Each row of words as a string of hexadecimal digits."""
    digits = HEX_PAIRS[np.ascontiguousarray(words).view(np.uint8)]
    return blobs(digits, np.arange(len(words) + 1)).view(pa.string())


def _list_digests(array: pa.Array) -> Array:
    sizes = as_numpy(pc.list_value_length(array).fill_null(0))
    offsets = offsets_of(sizes)
    places = (np.arange(offsets[-1]) - np.repeat(offsets[:-1], sizes) + 1).astype(np.uint64)
    sums = np.zeros((offsets[-1] + 1, 2), np.uint64)
    np.cumsum(mixed(digests(array.flatten()) + (places * GOLDEN)[:, None]), axis=0, out=sums[1:])
    words: Array = sums[offsets[1:]] - sums[offsets[:-1]] + SEEDS
    return words


@kernel
def _hash_bytes(data: Array, offsets: Array, words: Array) -> None:
    for row in range(len(words)):
        at, end = U(offsets[row]), U(offsets[row + 1])
        left, right = SEEDS[0] + (end - at), SEEDS[1]
        while at < end:
            word = U(0)
            if at + U(8) <= end:
                for byte in range(8):
                    word |= U(data[at + U(byte)]) << U(8 * byte)
            else:
                for byte in range(np.int64(end - at)):
                    word |= U(data[at + U(byte)]) << U(8 * byte)
            left = ((left ^ left >> U(31)) + word) * GOLDEN
            right = ((right ^ right >> U(27)) + (word << U(32) | word >> U(32))) * SEEDS[0]
            at += U(8)
        words[row, 0], words[row, 1] = mix(left + mix(right)), mix(right)
