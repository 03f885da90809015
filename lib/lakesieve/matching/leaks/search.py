"""Which items each row of a batch repeats, and how sure that is."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lakesieve.kernels import overlaps, terms
from lakesieve.kernels.alphabet import OPERATOR
from lakesieve.kernels.directory import Directory
from lakesieve.kernels.jit import Array
from lakesieve.kernels.overlaps import (
    COVERAGE,
    FIRST,
    LAST,
    OWN_SPAN,
    RAREST,
    SIMILARITY,
    SPAN,
    UNSHARED,
)
from lakesieve.matching.leaks.blocks import ANSWER_WORDS, REPHRASED_TOKENS, Block
from lakesieve.matching.leaks.index import Index
from lakesieve.matching.leaks.texts import Texts, segments_of

SURE = ("exact_copy", "near_copy", "contained")
DOUBTFUL = ("short_match", "answer_contained", "partial_match", "rephrased")
REASONS = (*SURE, *DOUBTFUL)
EXACT, NEAR, CONTAINED, SHORT, ANSWER, PARTIAL, REPHRASED, NOTHING = range(len(REASONS) + 1)
# The words that make a passage in a longer text no chance, and that make a whole prompt none.
SURE_WORDS, WHOLE_WORDS = 13, 5
# The least shares: of what is no template for a near copy, of a question for a partial match,
# of the options that bear a short question out, and of an item's rare words for a rephrasing.
NEAR_SHARE, PARTIAL_SHARE, OPTIONS_SHARE, REPHRASED_SHARE = 0.7, 0.5, 0.75, 0.35
# A text that is nearly as like a second item is only on their topic.
RUNNER_UP = 0.4
WORDS_SHARE = 0.2


class Bars(NamedTuple):
    near: float
    contained: float
    rephrased: float | None


class Leaks(NamedTuple):
    rows: Array
    items: Array
    reasons: Array
    scores: Array
    passages: Array

    def only(self, chosen: Array) -> "Leaks":
        return Leaks(*(values[chosen] for values in self))


def leaks(texts: Texts, index: Index, bars: Bars) -> Leaks:
    """The best match of each row with each item that it repeats, in order of row."""
    parts = [Leaks(*(np.empty(0, kind) for kind in (int, int, int, float, object)))]
    parts += _overlapping(texts, index, bars)
    parts += _rephrased(texts, index, bars.rephrased) if bars.rephrased else ()
    found = Leaks(*map(np.concatenate, zip(*parts, strict=True)))
    found = found.only(np.lexsort((-found.scores, found.reasons, found.items, found.rows)))
    is_new = (np.diff(found.rows, prepend=-1) != 0) | (np.diff(found.items, prepend=0) != 0)
    # A row that surely repeats one item also resembles that item's neighbours.
    is_settled = np.isin(found.rows, found.rows[found.reasons < SHORT])
    return found.only(is_new & ~(is_settled & (found.reasons >= PARTIAL)))


def _overlapping(texts: Texts, index: Index, bars: Bars) -> Iterator[Leaks]:
    directory = index.anchors.load(Directory)
    sighted = overlaps.sightings(texts.haystack, directory, 2 * index.firsts[-1])
    for block, own in index.by_block(sighted, 2):
        figures = overlaps.overlaps(texts.haystack, block.passages, own, bars.near)
        reasons = _reasons(texts, block, own, figures, bars)
        own, figures, reasons = (v[reasons != NOTHING] for v in (own, figures, reasons))
        scores = np.choose(reasons.clip(0, 2), [1.0, figures[:, SIMILARITY], figures[:, COVERAGE]])
        passages = texts.passages(*figures[:, [FIRST, LAST]].astype(np.int64).T)
        items = block.items.keys[own[:, 1] // 2]
        yield Leaks(own[:, 0], items, reasons, scores, np.array(passages, object))


def _reasons(texts: Texts, block: Block, sighted: Array, figures: Array, bars: Bars) -> Array:
    rows, passages, items = sighted[:, 0], sighted[:, 1], block.items
    is_question, words = passages % 2 == 0, figures[:, SPAN] * items.words[passages]
    is_own = figures[:, RAREST] < block.passages.many[0]
    exact = is_question & (texts.haystack.prompt_hashes[rows] == items.hashes[passages])
    near = (figures[:, SIMILARITY] >= bars.near) & (
        figures[:, UNSHARED] >= min(NEAR_SHARE, bars.near)
    )
    # An item that has no text of its own has to be there word for word.
    inside = figures[:, COVERAGE] >= np.where(is_own, bars.contained, 1 - 1e-9)
    matches = is_question & (exact | near | inside)

    # A question that several items ask, with other options each time, is nothing without them.
    has_options = np.diff(items.option_offsets)[passages // 2] > 0
    borne_out = _option_words(texts, block, sighted, matches & has_options)
    matches &= ~has_options | (borne_out > 0) | (figures[:, RAREST] == 1)
    whole = (exact | near) & (~has_options | (borne_out > 0))
    # A short prompt is a sure copy when there is nothing else in which the two differ.
    answer, theirs = items.hashes[passages | 1], texts.hashes(texts.is_answer)[rows]
    alone = (answer == 0) | (theirs == 0) | (answer == theirs)
    sure = (words + borne_out >= SURE_WORDS) | (whole & ((words >= WHOLE_WORDS) | alone))
    answered = ~is_question & inside & is_own & (words >= ANSWER_WORDS)
    partly = is_question & (figures[:, COVERAGE] >= PARTIAL_SHARE) & (figures[:, RAREST] == 1)
    # In a short question every word counts, the common ones too, unless they are a long template.
    is_verbatim = figures[:, SPAN] == 1
    is_verbatim |= (figures[:, UNSHARED] == 1) & (items.words[passages] - words >= SURE_WORDS)
    return np.select(
        [
            matches & sure & exact,
            matches & sure & near,
            matches & sure,
            matches & (exact | is_verbatim & is_own & (words >= WHOLE_WORDS)),
            answered,
            partly & (figures[:, OWN_SPAN] * items.words[passages] >= 2 * SURE_WORDS),
        ],
        range(REPHRASED),
        NOTHING,
    )


def _option_words(texts: Texts, block: Block, sighted: Array, wanted: Array) -> Array:
    """How many words the item's options have, where the row has most of them too."""
    counts = np.zeros(len(sighted))
    if not wanted.any():
        return counts
    tokens, bounds = texts.tokens_of(texts.sizes > 0)
    offsets, last, held = block.items.option_offsets, -1, set[int]()
    for at, (row, passage) in zip(
        np.flatnonzero(wanted), sighted[wanted, :2].tolist(), strict=True
    ):
        if row != last:
            last, held = row, set(tokens[bounds[row] : bounds[row + 1]].tolist())
        own = block.items.options[offsets[passage // 2] : offsets[passage // 2 + 1]]
        options = set(own[own & 3 != OPERATOR].tolist())
        counts[at] = len(options) * (len(options & held) >= OPTIONS_SHARE * len(options))
    return counts


def _rephrased(texts: Texts, index: Index, bar: float) -> Iterator[Leaks]:
    chosen = np.flatnonzero(texts.is_question & (texts.sizes <= REPHRASED_TOKENS))
    own = terms.terms(
        texts.tokens, segments_of(np.arange(len(texts.sizes)), chosen, len(texts.sizes))
    )
    alike = terms.lookalikes(own, index.term_anchors.load(Directory), index.firsts[-1])
    for block, pairs in index.by_block(alike, 1):
        items = block.items
        figures = terms.likeness(*own, items.terms, items.term_offsets, items.term_weights, pairs)
        order = np.lexsort((items.keys[pairs[:, 1]], -figures[:, 0], pairs[:, 0]))
        (numbers, matched), (scores, shares, word_shares) = pairs[order].T, figures[order].T
        second = np.append(scores[1:] * (numbers[1:] == numbers[:-1]), 0)
        is_best = np.diff(numbers, prepend=-1) != 0
        found = is_best & (scores - RUNNER_UP * second >= bar) & (shares >= REPHRASED_SHARE)
        found &= word_shares >= WORDS_SHARE
        yield Leaks(
            texts.owners[numbers[found]],
            items.keys[matched[found]],
            np.full(found.sum(), REPHRASED),
            shares[found],
            np.array(texts.openings(numbers[found]), object),
        )
