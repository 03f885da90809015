"""What a rephrasing keeps of a text: its rare words, its numbers, and their order."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from lakesieve.kernels.alphabet import DIGIT, LETTER, OPERATOR
from lakesieve.kernels.buffers import frozen, words
from lakesieve.kernels.directory import (
    Directory,
    Entries,
    first_entry,
    grown,
    may_hold,
    shift_of,
)
from lakesieve.kernels.jit import GOLDEN, Array, U, kernel, mix, table_size
from lakesieve.kernels.sets import holders, place_of, table_of
from lakesieve.kernels.shingles import Segments
from lakesieve.kernels.tokens import Tokens, tokenize

# With the zeros of 1,000, which would make all round numbers alike.
FUNCTION_WORDS = """
    a an the of to in on at by for with from and or but if as is are was were be been it its this
    that these those he she they his her their him them i my me you your we our has have had do
    does did will would can could what which who how why when where there not no so than then
    each all any many much 000
    的 了 是 在 和 与 與 有 个 個 一 这 這 那 我 你 他 她 它 们 們 吗 嗎 呢 请 請 什 么 麼 为 為
    以 及 或 中 上 下 对 對 将 將 被 把 不
"""
# "One" and 一 are more often articles.
NUMBER_WORDS = """
    zero 0 two 2 twice 2 three 3 four 4 five 5 six 6 seven 7 eight 8 nine 9 ten 10 eleven 11
    twelve 12 fifteen 15 twenty 20 thirty 30 forty 40 fifty 50
    二 2 两 2 兩 2 三 3 四 4 五 5 六 6 七 7 八 8 九 9 十 10
"""
SLOTS = 1 << 12
ANCHORS = 16
# As if each item had this many more rare words that no text shares: a few are never enough.
PRIOR = 9.0
# What a term that only the text has counts against it, and a number that only the text has.
EXTRA_TERM, EXTRA_NUMBER = 0.07, 0.3
NUMBERS_SHARE = 0.15
# Items are scored once their anchors have this share of the votes.
WHOLE_VOTE, NEEDED_SHARE = 1 << 16, 0.08


class Terms(NamedTuple):
    """The distinct terms of text n are `hashes[offsets[n]:offsets[n + 1]]`."""

    hashes: Array
    offsets: Array


def terms(tokens: Tokens, segments: Segments) -> Terms:
    """Words but function words, numbers, and each number paired with the one before it."""
    sizes = np.diff(tokens.offsets)[segments.texts]
    hashes, offsets = words(2 * sizes.sum()), np.zeros(len(segments.starts), np.int64)
    _terms(*tokens, *segments[:2], *_spellings(), hashes, offsets)
    return Terms(frozen(hashes[: offsets[-1]]), frozen(offsets))


@cache
def _spellings() -> tuple[Array, Array]:
    """A hash table from a token to the one that stands for it, or to zero."""
    skipped, numbers = (
        tokenize(pa.array([text])).hashes.tolist() for text in (FUNCTION_WORDS, NUMBER_WORDS)
    )
    known, meant = np.zeros((2, SLOTS), np.uint64)
    for word, stand_in in [
        *((w, 0) for w in skipped),
        *zip(numbers[::2], numbers[1::2], strict=True),
    ]:
        slot = word >> 52
        while known[slot]:
            slot = (slot + 1) % SLOTS
        known[slot], meant[slot] = word, stand_in
    return known, meant


@kernel
def _terms(
    tokens: Array,
    bounds: Array,
    starts: Array,
    texts: Array,
    known: Array,
    meant: Array,
    hashes: Array,
    offsets: Array,
) -> None:
    for owner in range(len(starts) - 1):
        count, number = offsets[owner], U(0)
        for text in texts[starts[owner] : starts[owner + 1]]:
            for token in tokens[bounds[text] : bounds[text + 1]]:
                slot = token >> U(52)
                while known[slot] and known[slot] != token:
                    slot = (slot + U(1)) % U(SLOTS)
                term = meant[slot] if known[slot] else token
                hashes[count] = mix(term) << U(2) | term & U(3)
                count += term != U(0) and term & U(3) != U(OPERATOR)
                if term & U(3) == U(DIGIT):
                    if number:
                        hashes[count] = mix(number * GOLDEN + term) << U(2)
                        count += 1
                    number = term
        offsets[owner + 1] = offsets[owner] + _drop_repeats(hashes[offsets[owner] : count])


@kernel
def _drop_repeats(values: Array) -> int:
    table = np.zeros(table_size(2 * len(values)), np.uint64)
    mask, count = U(len(table) - 1), 0
    for value in values:
        slot = value >> U(2) & mask
        while table[slot] and table[slot] != value:
            slot = (slot + U(1)) & mask
        values[count] = value
        count += table[slot] == 0
        table[slot] = value
    return count


def rarity(items: Terms) -> tuple[Array, Array]:
    """How many items hold each term, and its weight: 1 if only one does, near 0 if all do."""
    sharers, size = holders(*items), len(items.offsets) + 1
    return sharers, ((np.log(size / (sharers + 1)) / np.log(size / 2)) ** 2).astype(np.float32)


def term_anchors(items: Terms, sharers: Array, weights: Array, most_sharers: int) -> Entries:
    """The rarest terms of each item, with votes in proportion to their weights."""
    owners = np.repeat(np.arange(len(items.offsets) - 1), np.diff(items.offsets))
    order = np.argsort(owners << 32 | sharers, kind="stable")
    rank = np.arange(len(order)) - items.offsets[owners]
    chosen = order[(rank < ANCHORS) & (sharers[order] <= most_sharers)]
    owners, weights = owners[chosen], weights[chosen]
    shares = weights / (np.bincount(owners, weights)[owners] + PRIOR)
    return Entries(items.hashes[chosen], owners, (shares * WHOLE_VOTE).astype(np.uint64))


def lookalikes(texts: Terms, directory: Directory, items: int) -> Array:
    """Rows of (text, item)."""
    return _lookalikes(*texts, *directory, np.zeros((items, 2), np.int64))


@kernel
def _lookalikes(
    hashes: Array,
    offsets: Array,
    keys: Array,
    items: Array,
    votes: Array,
    present: Array,
    state: Array,
) -> Array:
    found, count, shift = np.empty((64, 2), np.int64), 0, shift_of(present)
    for text in range(len(offsets) - 1):
        for key in hashes[offsets[text] : offsets[text + 1]]:
            entry = first_entry(keys, key) if may_hold(present, shift, key) else len(keys)
            while entry < len(keys) and keys[entry] == key:
                item = items[entry]
                before = state[item, 1] * (state[item, 0] == text)
                state[item, 0], state[item, 1] = text, before + np.int64(votes[entry])
                if before < NEEDED_SHARE * WHOLE_VOTE <= state[item, 1]:
                    if count == len(found):
                        found = grown(found)
                    found[count, 0], found[count, 1] = text, item
                    count += 1
                entry += 1
    return found[:count]


@kernel
def likeness(
    texts: Array, bounds: Array, hashes: Array, offsets: Array, weights: Array, pairs: Array
) -> Array:
    """For each (text, item), in order of text: a score, and the shares that the text has of the
    item's weight, and of the weight of its words."""
    scores = np.zeros((len(pairs), 3))
    own, numbers = texts[:0], 0
    table = table_of(own)[0]
    for at in range(len(pairs)):
        text, item = pairs[at, 0], pairs[at, 1]
        if at == 0 or text != pairs[at - 1, 0]:
            own, numbers = texts[bounds[text] : bounds[text + 1]], 0
            table = table_of(own)[0]
            for term in own:
                numbers += term & U(3) == U(DIGIT)
        total = weight = word_total = word_weight = 0.0
        shared = item_numbers = shared_numbers = 0
        for place in range(offsets[item], offsets[item + 1]):
            is_there = place_of(table, own, hashes[place]) >= 0
            is_number = hashes[place] & U(3) == U(DIGIT)
            total, weight = total + weights[place], weight + weights[place] * is_there
            shared, item_numbers = shared + is_there, item_numbers + is_number
            shared_numbers += is_there and is_number
            if hashes[place] & U(3) == U(LETTER):
                word_total += weights[place]
                word_weight += weights[place] * is_there
        by_terms = weight / (total + PRIOR + EXTRA_TERM * (len(own) - shared))
        by_numbers = shared_numbers / (
            item_numbers + 0.5 + EXTRA_NUMBER * (numbers - shared_numbers)
        )
        share = NUMBERS_SHARE * (item_numbers > 0)
        scores[at, 0], scores[at, 1] = by_terms + share * (by_numbers - by_terms), weight / total
        scores[at, 2] = (word_weight + 1e-6) / (word_total + 1e-6)
    return scores
