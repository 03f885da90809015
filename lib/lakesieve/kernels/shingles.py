"""Runs of five tokens: the sets whose overlap is similarity."""

from typing import NamedTuple

import numpy as np

from lakesieve.kernels.buffers import frozen, words
from lakesieve.kernels.jit import GOLDEN, Array, U, kernel, mix
from lakesieve.kernels.tokens import Tokens

WIDTH = 5
FACTOR = U(0xD1342543DE82EF95)
LEAVING = U(int(FACTOR) ** WIDTH % 2**64)

# A row is compared part by part, so a long prompt cannot outweigh a short answer.
PROMPT, EARLIER_ANSWERS, ANSWER, REJECTED = range(4)
PARTS = 4


class Segments(NamedTuple):
    """Which texts make up each row. Row n has the places `starts[n]:starts[n + 1]`, sorted by
    part, and place p holds text number `texts[p]` of part `parts[p]`."""

    starts: Array
    texts: Array
    parts: Array


def shingles(tokens: Tokens, segments: Segments) -> tuple[Array, Array]:
    """All shingle hashes, row by row and part by part, and their counts as [row, part].

    A shingle never spans two texts, and a text of under five tokens is one shingle.
    """
    hashes = words(np.diff(tokens.offsets)[segments.texts].sum())
    counts = np.zeros((len(segments.starts) - 1, PARTS), np.int64)
    total = _shingles(*tokens, *segments, hashes, counts)
    return frozen(hashes[:total]), frozen(counts)


@kernel
def _shingles(
    tokens: Array,
    offsets: Array,
    starts: Array,
    texts: Array,
    parts: Array,
    hashes: Array,
    counts: Array,
) -> int:
    total = 0
    for row in range(len(starts) - 1):
        for place in range(starts[row], starts[row + 1]):
            text = tokens[offsets[texts[place]] : offsets[texts[place] + 1]]
            made = _roll(text, U(parts[place]) * GOLDEN, hashes[total:])
            counts[row, parts[place]] += made
            total += made
    return total


@kernel
def _roll(text: Array, salt: np.uint64, hashes: Array) -> int:
    if len(text) == 0:
        return 0
    window = U(0)
    for token in text[:WIDTH]:
        window = window * FACTOR + token
    hashes[0] = mix(window + salt)
    entering = text[WIDTH:]
    for at in range(len(entering)):
        window = window * FACTOR + (entering[at] - text[at] * LEAVING)
        hashes[at + 1] = mix(window + salt)
    return len(entering) + 1
