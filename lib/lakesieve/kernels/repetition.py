"""How much of a text repeats, and whether it is stuck in a loop."""

import numpy as np

from lakesieve.kernels.alphabet import LETTER
from lakesieve.kernels.jit import GOLDEN, Array, U, kernel, mix, table_size
from lakesieve.kernels.shingles import Segments
from lakesieve.kernels.tokens import Tokens

REPEATED_GRAMS, LOOP_TOKENS, LOOP_PERIOD = range(3)


def repetition(tokens: Tokens) -> Array:
    """As [text, figure]: 4-grams that occurred before, and the longest run of back-to-back
    repeats of some words. A run of digits or symbols alone is a table or a rule, not a loop."""
    figures = np.zeros((len(tokens.offsets) - 1, 3), np.int64)
    _repetition(*tokens, figures)
    return figures


def distinct_tokens(tokens: Tokens, segments: Segments) -> Array:
    return _distinct_tokens(*tokens, segments.starts, segments.texts)


@kernel
def _repetition(hashes: Array, offsets: Array, figures: Array) -> None:
    for number in range(len(figures)):
        text = hashes[offsets[number] : offsets[number + 1]]
        size = table_size(2 * len(text))
        grams, places = np.zeros(size, np.uint64), np.empty(size, np.int32)
        period = run = repeated = 0
        wordy = False
        for at in range(3, len(text)):
            gram = mix(
                ((text[at - 3] * GOLDEN + text[at - 2]) * GOLDEN + text[at - 1]) * GOLDEN + text[at]
            )
            slot = gram & U(size - 1)
            while grams[slot] and grams[slot] != gram:
                slot = (slot + U(1)) & U(size - 1)
            known = grams[slot] == gram
            repeated += known
            if period and text[at] == text[at - period]:
                run += 1
            else:
                period, run, wordy = (at - places[slot] if known else 0), 4, False
            grams[slot], places[slot] = gram, at
            if period:
                wordy |= text[at] & U(3) == LETTER
                if wordy and run >= period and run + period > figures[number, LOOP_TOKENS]:
                    figures[number, LOOP_TOKENS], figures[number, LOOP_PERIOD] = (
                        run + period,
                        period,
                    )
        figures[number, REPEATED_GRAMS] = repeated


@kernel
def _distinct_tokens(hashes: Array, offsets: Array, starts: Array, texts: Array) -> Array:
    counts = np.zeros(len(starts) - 1, np.int64)
    for row in range(len(counts)):
        own, total, count = texts[starts[row] : starts[row + 1]], 0, 0
        for text in own:
            total += offsets[text + 1] - offsets[text]
        seen = np.zeros(table_size(2 * total), np.uint64)
        mask = U(len(seen) - 1)
        for text in own:
            for token in hashes[offsets[text] : offsets[text + 1]]:
                slot = token * GOLDEN >> U(32) & mask
                while seen[slot] != token and seen[slot] != U(0):
                    slot = (slot + U(1)) & mask
                count += seen[slot] == U(0)
                seen[slot] = token
        counts[row] = count
    return counts
