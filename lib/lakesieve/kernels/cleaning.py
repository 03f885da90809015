"""Line ends, Unicode form and invisible characters: what to change, and where to look."""

import re
import unicodedata
from functools import cache

import numpy as np
import pyarrow as pa

from lakesieve.kernels.buffers import byte_spans
from lakesieve.kernels.jit import Array, U, kernel
from lakesieve.kernels.tokens import code_point

# Tab, line feed, vertical tab and form feed are layout, and ESC opens a terminal sequence.
# After a Latin-1 character, a C1 control is part of a wrong decoding that can still be undone.
CONTROLS = re.compile(r"[\x00-\x08\x0e-\x1a\x1c-\x1f\x7f]|(?<![\x80-\xff€])[\x80-\x84\x86-\x9f]+")
# Thai, Lao, Myanmar and Khmer separate words with the zero-width space, and joiners shape emoji
# and many scripts. Between two ASCII characters a joiner does nothing.
SEPARATED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
ZERO_WIDTH = re.compile(
    rf"[\ufeff\u2060]|(?<![{SEPARATED}])\u200b(?![{SEPARATED}])"
    r"|(?<![^\x00-\x7f])[\u200c\u200d]+(?![^\x00-\x7f])"
)
COMPOSING = [(0x1161, 0x1176), (0x11A8, 0x11C3)]
TABLE_SIZE = 0x10000


def with_line_feeds(text: str) -> str:
    return re.sub(r"(?<!\r)\r+\n", "\n", text).replace("\r", "\n")


def without_controls(text: str) -> str:
    return CONTROLS.sub("", text)


def without_zero_width(text: str) -> str:
    return ZERO_WIDTH.sub("", text)


def composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def may_need_cleaning(texts: pa.Array) -> Array:
    """A quick scan that spares nearly all texts the functions above. False means clean."""
    return _has_any(*byte_spans(texts), _suspects())


@cache
def _suspects() -> Array:
    table = np.zeros(TABLE_SIZE, bool)
    for code in (*range(0x3400), *range(0xA000, 0xAC00), *range(0xF900, TABLE_SIZE)):
        char = chr(code)
        table[code] = unicodedata.category(char) in ("Cc", "Mn", "Mc") or composed(char) != char
    for start, end in COMPOSING:
        table[start:end] = True
    table[[0x200B, 0x200C, 0x200D, 0x2060, 0xFEFF]] = True
    table[[0x09, 0x0A, 0x0B, 0x0C, 0x1B]] = False
    return table


@kernel
def _has_any(data: Array, bounds: Array, suspects: Array) -> Array:
    found = np.zeros(len(bounds) - 1, np.bool_)
    for text in range(len(found)):
        at, end, suspect = U(bounds[text]), U(bounds[text + 1]), False
        while at < end:
            code, at = code_point(data, at)
            # Past the table, only emoji and ordinary ideographs are sure to be composed.
            if code < U(TABLE_SIZE):
                suspect |= suspects[code]
            else:
                suspect |= not U(0x1F000) <= code < U(0x2F800)
        found[text] = suspect
    return found
