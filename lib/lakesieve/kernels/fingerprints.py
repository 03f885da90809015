"""Order-sensitive hashes of a row's tokens: all of them, and those that change its meaning."""

from functools import cache

import numpy as np
import pyarrow as pa

from lakesieve.kernels.alphabet import DIGIT, OPERATOR
from lakesieve.kernels.buffers import frozen
from lakesieve.kernels.jit import GOLDEN, Array, U, kernel, mix
from lakesieve.kernels.shingles import PARTS, Segments
from lakesieve.kernels.tokens import Tokens, tokenize

NUMBERS, OPERATORS, NEGATIONS = range(3)

NEGATION_WORDS = """
    not no never none nobody nothing nowhere neither nor without cannot can't couldn't don't
    doesn't didn't isn't aren't wasn't weren't won't wouldn't shouldn't mustn't needn't hasn't
    haven't hadn't ain't false incorrect untrue 不 没 沒 无 無 非 未 别 別 否 勿 莫 错 錯
"""
# With the letters that number the options of a question.
NUMBER_WORDS = """
    b c d e
    zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen
    sixteen seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety
    hundred thousand million billion trillion half twice double triple dozen
    零 〇 一 二 两 兩 三 四 五 六 七 八 九 十 百 千 万 萬 亿 億 半
"""
OPERATOR_WORDS = "plus minus times divided multiplied 加 减 減 乘 除"
SLOTS = 1024


def part_hashes(tokens: Tokens, segments: Segments) -> Array:
    """A hash of each part's token sequence, as [row, part]; zero for a part with no tokens."""
    hashes = np.zeros((len(segments.starts) - 1, PARTS), np.uint64)
    _part_hashes(*tokens, *segments, hashes)
    return hashes


def text_hashes(texts: pa.Array) -> Array:
    each = np.arange(len(texts) + 1)
    alone = Segments(frozen(each), frozen(each[:-1]), frozen(each[:-1] * 0))
    return part_hashes(tokenize(texts), alone)[:, 0]


def fact_hashes(tokens: Tokens, segments: Segments, wanted: Array) -> Array:
    """Hashes of the numbers, operators and negations in the wanted rows, as [row, fact]."""
    hashes = np.zeros((len(wanted), 3), np.uint64)
    if wanted.any():
        _fact_hashes(*tokens, *segments[:2], np.flatnonzero(wanted), *_fact_words(), hashes)
    return hashes


def combined(hashes: Array) -> Array:
    """One signed number for each row of hashes."""
    return _combined(frozen(hashes.astype(np.uint64, copy=False))).view(np.int64)


@kernel
def _combined(hashes: Array) -> Array:
    totals = np.zeros(len(hashes), np.uint64)
    for row in range(len(hashes)):
        for value in hashes[row]:
            totals[row] = mix(totals[row] + value + U(1))
    return totals


@cache
def _fact_words() -> tuple[Array, Array]:
    words, facts = np.zeros(SLOTS, np.uint64), np.full(SLOTS, -1, np.int8)
    lists = {NUMBERS: NUMBER_WORDS, OPERATORS: OPERATOR_WORDS, NEGATIONS: NEGATION_WORDS}
    for fact, text in lists.items():
        for word in tokenize(pa.array([text])).hashes.tolist():
            slot = word >> 54
            while words[slot]:
                slot = (slot + 1) % SLOTS
            words[slot], facts[slot] = word, fact
    return words, facts


@kernel
def _part_hashes(
    tokens: Array, offsets: Array, starts: Array, texts: Array, parts: Array, hashes: Array
) -> None:
    for row in range(len(hashes)):
        for place in range(starts[row], starts[row + 1]):
            text = tokens[offsets[texts[place]] : offsets[texts[place] + 1]]
            value = hashes[row, parts[place]] + U(len(text))
            for token in text:
                value = (value ^ value >> U(29)) * GOLDEN + token
            if len(text):
                hashes[row, parts[place]] = mix(value)


@kernel
def _fact_hashes(
    tokens: Array,
    offsets: Array,
    starts: Array,
    texts: Array,
    rows: Array,
    words: Array,
    facts: Array,
    hashes: Array,
) -> None:
    for row in rows:
        for text in texts[starts[row] : starts[row + 1]]:
            before = U(0)
            for token in tokens[offsets[text] : offsets[text + 1]]:
                fact = _fact(token, words, facts)
                if fact >= 0:
                    # A "not" that moves to another word is another statement.
                    place = before if fact == NEGATIONS else U(0)
                    hashes[row, fact] = mix(hashes[row, fact] + token) + place
                before = token


@kernel
def _fact(token: np.uint64, words: Array, facts: Array) -> int:
    if token & U(3) == DIGIT:
        return NUMBERS
    if token & U(3) == OPERATOR:
        return OPERATORS
    slot = token >> U(54)
    while words[slot] != U(0) and words[slot] != token:
        slot = (slot + U(1)) % U(SLOTS)
    return int(facts[slot])
