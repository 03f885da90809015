"""The words, pairs of words and runs of letters in texts, as numbers under `FEATURES`."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakesieve.kernels.buffers import byte_spans
from lakesieve.kernels.jit import GOLDEN, Array, U, kernel, mix
from lakesieve.kernels.tokens import tokenize

# Even numbers are of tokens, and odd ones of letters.
FEATURES = 1 << 22
SPACE, WIDE_LEAD = 32, 0xE0
# The first bytes of Chinese and typographic punctuation.
WIDE_MARK_LEADS = (0xE2, 0xE3, 0xEF)
SHORTEST, LONGEST = 2, 5


def grams(texts: pa.Array) -> tuple[Array, Array]:
    """Each text's numbers, with repeats, and where each text's start."""
    tokens, (data, bounds) = tokenize(texts), byte_spans(pc.utf8_lower(texts))
    letters = (LONGEST - SHORTEST + 2) * (int(bounds[-1] - bounds[0]) + len(texts))
    found, starts = (
        np.empty(2 * len(tokens.hashes) + letters, np.int32),
        np.zeros(len(bounds), np.int64),
    )
    _grams(*tokens, data, bounds, found, starts)
    return found[: starts[-1]], starts


@kernel
def _grams(
    tokens: Array, offsets: Array, data: Array, bounds: Array, found: Array, starts: Array
) -> None:
    count, mask = 0, U(FEATURES - 2)
    for text in range(len(bounds) - 1):
        before = U(0)
        for token in tokens[offsets[text] : offsets[text + 1]]:
            found[count], found[count + 1] = (
                mix(token) & mask,
                mix(before * GOLDEN + token + U(1)) & mask,
            )
            before, count = token, count + 2
        count = _letter_runs(data[bounds[text] : bounds[text + 1]], found, count)
        starts[text + 1] = count


@kernel
def _letter_runs(text: Array, found: Array, count: int) -> int:
    """Within a word and the spaces around it, and each punctuation mark, which tokens leave out.
    A Chinese character is a token already."""
    window, size, at = U(SPACE), 1, 0
    while at <= len(text):
        byte = text[at] if at < len(text) else SPACE
        is_gap = byte >= WIDE_LEAD or byte < 48 or 58 <= byte < 97
        if byte in WIDE_MARK_LEADS or (is_gap and SPACE < byte < 128):
            last = text[at + 2] if byte >= WIDE_LEAD else 0
            found[count], count = mix(U(byte) << U(8) | U(last)) & U(FEATURES - 2), count + 1
        at += 3 + (byte >= 0xF0) if byte >= WIDE_LEAD else 1
        if not (is_gap and size == 1):
            window, size = window << U(8) | U(SPACE if is_gap else byte), size + 1
            for length in range(SHORTEST, min(size, LONGEST) + 1):
                found[count] = mix(window & U(2 ** (8 * length) - 1)) & U(FEATURES - 1) | U(1)
                count += 1
        if is_gap:
            window, size = U(SPACE), 1
    return count
