"""Making "top-up" the same as "top up", and LaTeX's $16$ the same as 16."""

from functools import cache

import numpy as np
import pyarrow as pa

from lakesieve.kernels.alphabet import LETTER
from lakesieve.kernels.buffers import frozen, words
from lakesieve.kernels.jit import Array, U, kernel
from lakesieve.kernels.tokens import Tokens, tokenize


def unhyphenated(tokens: Tokens, values: Array | None = None) -> Tokens:
    """Without dollar signs, or hyphens between words. `values` take the place of the hashes."""
    kept, offsets = words(len(tokens.hashes)), np.zeros(len(tokens.offsets), np.int64)
    _without(*tokens, tokens.hashes if values is None else values, _marks(), kept, offsets)
    return Tokens(frozen(kept[: offsets[-1]]), frozen(offsets))


@cache
def _marks() -> Array:
    return tokenize(pa.array(["- $"])).hashes


@kernel
def _without(
    hashes: Array, bounds: Array, values: Array, marks: Array, kept: Array, offsets: Array
) -> None:
    count, hyphen, dollar = U(0), marks[0], marks[1]
    for text in range(len(bounds) - 1):
        start, end = U(bounds[text]), U(bounds[text + 1])
        for at in range(start, end):
            kept[count] = values[at]
            count += U(hashes[at] != dollar or at == start == end - U(1))
            if hashes[at] == hyphen and start < at < end - U(1):
                kinds = hashes[at - U(1)] & U(3), hashes[at + U(1)] & U(3)
                count -= U(kinds[0] == U(LETTER) and kinds[1] == U(LETTER))
        offsets[text + 1] = count
