"""Making "top-up" the same as "top up"."""

from functools import cache

import numpy as np
import pyarrow as pa

from lakesieve.kernels.alphabet import LETTER
from lakesieve.kernels.buffers import frozen, words
from lakesieve.kernels.jit import Array, U, kernel
from lakesieve.kernels.tokens import Tokens, tokenize


def unhyphenated(tokens: Tokens, values: Array | None = None) -> Tokens:
    """Without the hyphens that stand between two words. `values` take the place of the hashes."""
    kept, offsets = words(len(tokens.hashes)), np.zeros(len(tokens.offsets), np.int64)
    _without(*tokens, tokens.hashes if values is None else values, _hyphen(), kept, offsets)
    return Tokens(frozen(kept[: offsets[-1]]), frozen(offsets))


@cache
def _hyphen() -> np.uint64:
    return U(tokenize(pa.array(["-"])).hashes[0])


@kernel
def _without(
    hashes: Array, bounds: Array, values: Array, hyphen: np.uint64, kept: Array, offsets: Array
) -> None:
    count = U(0)
    for text in range(len(bounds) - 1):
        start, end = U(bounds[text]), U(bounds[text + 1])
        for at in range(start, end):
            kept[count] = values[at]
            count += U(1)
            if hashes[at] == hyphen and start < at < end - U(1):
                kinds = hashes[at - U(1)] & U(3), hashes[at + U(1)] & U(3)
                count -= U(kinds[0] == U(LETTER) and kinds[1] == U(LETTER))
        offsets[text + 1] = count
