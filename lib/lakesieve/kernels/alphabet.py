"""What each character is to the tokenizer."""

import unicodedata
from functools import cache

import numpy as np

from lakesieve.kernels.jit import GOLDEN, Array, mixed

# A token's hash keeps its kind in the two lowest bits, where SOLO reads as LETTER.
GAP, LETTER, DIGIT, OPERATOR, SOLO, MARK, UNSURE = 0, 1, 2, 3, 5, 6, 7

# Later planes hold ideographs, tags and private use only.
TABLE_SIZE = 0x20000
# One more than a multiple of four, so that multiplying leaves a token's kind bits alone.
STEP = 0x2545F4914F6CDD1D

IDEOGRAPHS = [(0x3400, 0xA000), (0xAC00, 0xF900), (0x13000, 0x1B000)]
# Thai, Lao, Myanmar, Khmer and kana are also written without spaces.
UNSPACED = [
    (0x0E00, 0x0F00),
    (0x1000, 0x10A0),
    (0x1780, 0x1800),
    (0x2E80, 0x3400),
    (0xF900, 0xFB00),
    (0xFF66, 0xFFA0),
]
PUNCTUATION_OPERATORS = "#%&*/@\\-_()[]{}\u2030\u2032\u2033"
NEEDS_CONTEXT = ".:!'"
LOOKALIKES = {
    **dict.fromkeys("\u2010\u2011\u2012\u2013\u2212", "-"),
    **dict.fromkeys("\u2018\u2019", "'"),
    **{chr(code): chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)},
}


@cache
def alphabet() -> tuple[Array, Array, Array]:
    """For each code point, its kind and the factor and term of `hash = hash * factor + term`.

    One step can stand for several characters, which is how ß equals ss and é equals e + ´.
    """
    kinds = np.full(TABLE_SIZE, SOLO, np.uint8)
    factors = np.full(TABLE_SIZE, STEP, np.uint64)
    terms = mixed(np.arange(1, TABLE_SIZE + 1, dtype=np.uint64) * GOLDEN) << np.uint64(2)
    plain = terms.tolist()
    for code in _listed_codes():
        char = LOOKALIKES.get(chr(code), chr(code))
        kinds[code] = kind = kind_of(char)
        spelling = "" if kind == GAP or _invisible(char) else _folded(char)
        if spelling != chr(code):
            factor, term = 1, 0
            for part in spelling:
                factor, term = factor * STEP, term * STEP + plain[ord(part) % TABLE_SIZE]
            factors[code], terms[code] = factor % 2**64, term % 2**64
    return kinds, factors, terms


def _listed_codes() -> list[int]:
    listed = np.ones(TABLE_SIZE, bool)
    for start, end in IDEOGRAPHS:
        listed[start:end] = False
    return [c for c in np.flatnonzero(listed).tolist() if unicodedata.category(chr(c)) != "Cn"]


def _folded(char: str) -> str:
    return unicodedata.normalize("NFD", char.casefold())


def _invisible(char: str) -> bool:
    return unicodedata.category(char) == "Cf" or "\ufe00" <= char <= "\ufe0f"


def kind_of(char: str) -> int:
    category = unicodedata.category(char)
    if char in NEEDS_CONTEXT:
        return UNSURE
    if char in PUNCTUATION_OPERATORS or char == "^" or category in ("Sm", "Sc", "No", "Nl"):
        return OPERATOR
    if category[0] == "M" or category == "Cf":
        return MARK
    if category == "Nd":
        return DIGIT
    if category[0] == "L":
        return SOLO if any(start <= ord(char) < end for start, end in UNSPACED) else LETTER
    return SOLO if category == "So" else GAP
