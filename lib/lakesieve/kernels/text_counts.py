"""Counts of characters, sentences and lines, in one pass over each text."""

from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

from lakesieve.kernels.alphabet import OPERATOR, SOLO, TABLE_SIZE, alphabet
from lakesieve.kernels.buffers import byte_spans
from lakesieve.kernels.jit import GOLDEN, Array, U, kernel, table_size
from lakesieve.kernels.tokens import code_point

CHARACTERS, SPECIAL, DIGITS, MATHS, SENTENCES, LINES, CODE_LINES, LINE_BYTES, REPEATED = range(9)
IS_SPECIAL, IS_DIGIT, IS_MATHS, IS_STOP, IS_WIDE_STOP = 1, 2, 4, 8, 16
NEWLINE, SPACE = b"\n "
CODE_ENDINGS, AFTER_STOP = tuple(b";{}"), tuple(b" \n\"')\xe2")


def text_counts(texts: pa.Array) -> Array:
    """As [text, count]. `REPEATED` is the bytes of lines that repeat an earlier one."""
    counts = np.zeros((len(texts), REPEATED + 1), np.int64)
    _count(*byte_spans(texts), _classes(), counts)
    return counts


@cache
def _classes() -> Array:
    """Special characters are symbols and emoji: not letters, digits or sentence punctuation."""
    kinds = alphabet()[0]
    special = kinds == OPERATOR
    for start, end in ((0xA0, 0x100), (0x2100, 0x2C00), (0xFFF0, 0x10000), (0x1F000, 0x1FB00)):
        special[start:end] |= kinds[start:end] == SOLO
    classes: Array = special * np.uint8(IS_SPECIAL)
    classes[[*map(ord, "-()（）")]] = 0
    marks = {
        "0123456789": IS_DIGIT,
        "+=*/^×÷√≤≥": IS_MATHS,
        ".!?।؟": IS_STOP,
        "。！？": IS_WIDE_STOP,
    }
    for chars, mark in marks.items():
        classes[[*map(ord, chars)]] |= mark
    return classes


@kernel
def _count(data: Array, bounds: Array, classes: Array, counts: Array) -> None:
    for text in range(len(counts)):
        at, end, own = U(bounds[text]), U(bounds[text + 1]), counts[text]
        characters = special = digits = maths = lines = 0
        stopped = at
        while at < end:
            code, at = code_point(data, at)
            kind = classes[min(code, U(TABLE_SIZE - 1))]
            characters += 1
            special += kind & IS_SPECIAL
            digits += kind >> 1 & 1
            maths += kind >> 2 & 1
            lines += code == NEWLINE
            if kind >= IS_STOP and (kind >= IS_WIDE_STOP or at == end or data[at] in AFTER_STOP):
                own[SENTENCES] += at - stopped > 3
                stopped = at
        own[CHARACTERS], own[SPECIAL], own[DIGITS], own[MATHS] = characters, special, digits, maths
        own[SENTENCES] += end - stopped > 3 or (own[SENTENCES] == 0 and characters > 0)
        _count_lines(data, U(bounds[text]), end, lines + 1, own)


@kernel
def _count_lines(data: Array, at: Any, end: Any, most: int, own: Array) -> None:
    seen = np.zeros(table_size(most), np.uint64)
    mask = U(len(seen) - 1)
    while at < end:
        line, size, last, indented = U(0), 0, U(0), data[at] <= SPACE
        while at < end and data[at] != NEWLINE:
            # A sum of products has no chain of multiplications to wait for.
            line += (U(data[at]) + U(1)) * (
                (U(size) * GOLDEN) ^ (U(size * size) * GOLDEN >> U(7)) | U(1)
            )
            last = U(data[at]) if data[at] > SPACE else last
            size, at = size + 1, at + U(1)
        at += U(1)
        if last:
            own[LINES] += 1
            own[LINE_BYTES] += size
            own[CODE_LINES] += last in CODE_ENDINGS and (indented or size < 60)
            slot = (line * GOLDEN) >> U(32) & mask
            while seen[slot] and seen[slot] != line:
                slot = (slot + U(1)) & mask
            own[REPEATED] += size * (seen[slot] == line)
            seen[slot] = line
