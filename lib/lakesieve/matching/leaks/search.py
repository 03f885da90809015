"""Which items each row of a batch repeats, and how sure that is."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lakesieve.kernels import overlaps, terms
from lakesieve.kernels.directory import Directory
from lakesieve.kernels.jit import Array
from lakesieve.matching.leaks.blocks import REPHRASED_TOKENS
from lakesieve.matching.leaks.index import Index
from lakesieve.matching.leaks.reasons import NOTHING, PARTIAL, REPHRASED, SHORT, Bars, Sightings
from lakesieve.matching.leaks.texts import Texts, segments_of

# The least that a rephrasing keeps of an item's weight, and of the weight of its words.
REPHRASED_SHARE, WORDS_SHARE = 0.35, 0.2
# A text that is nearly as like a second item is only on their topic.
RUNNER_UP = 0.4


class Leaks(NamedTuple):
    rows: Array
    items: Array
    reasons: Array
    scores: Array
    passages: Array

    def only(self, chosen: Array) -> "Leaks":
        return Leaks(*(values[chosen] for values in self))


def leaks(texts: Texts, index: Index, bars: Bars, strictness: Array) -> Leaks:
    """The best match of each row with each item that it repeats, in order of row. Each row's
    `strictness` multiplies the bar for a rephrasing."""
    parts = [Leaks(*(np.empty(0, kind) for kind in (int, int, int, float, object)))]
    parts += _overlapping(texts, index, bars)
    parts += _rephrased(texts, index, bars.rephrased * strictness) if bars.rephrased else ()
    found = Leaks(*map(np.concatenate, zip(*parts, strict=True)))
    found = found.only(np.lexsort((-found.scores, found.reasons, found.items, found.rows)))
    is_new = (np.diff(found.rows, prepend=-1) != 0) | (np.diff(found.items, prepend=0) != 0)
    # A row that surely repeats one item also resembles that item's neighbours.
    is_settled = np.isin(found.rows, found.rows[found.reasons < SHORT])
    return found.only(is_new & ~(is_settled & (found.reasons >= PARTIAL)))


def _overlapping(texts: Texts, index: Index, bars: Bars) -> Iterator[Leaks]:
    directory = index.anchors.load(Directory)
    sighted = overlaps.sightings(texts.haystack, directory, index.passages[-1])
    for block, pairs in index.by_block(sighted, index.passages):
        figures = overlaps.overlaps(texts.haystack, block.passages, pairs, bars.near)
        own = Sightings(texts, block, pairs[:, 0], pairs[:, 1], figures, bars)
        reasons = own.reasons()
        found, items = reasons != NOTHING, block.items.keys[own.items]
        ends = figures[found][:, [overlaps.FIRST, overlaps.LAST]].astype(np.int64)
        passages = np.array(texts.passages(*ends.T), object)
        yield Leaks(
            own.rows[found], items[found], reasons[found], own.scores(reasons)[found], passages
        )


def _rephrased(texts: Texts, index: Index, bars: Array) -> Iterator[Leaks]:
    chosen = np.flatnonzero(texts.is_question & (texts.sizes <= REPHRASED_TOKENS))
    own = terms.terms(
        texts.tokens, segments_of(np.arange(len(texts.sizes)), chosen, len(texts.sizes))
    )
    alike = terms.lookalikes(own, index.term_anchors.load(Directory), index.items[-1])
    for block, pairs in index.by_block(alike, index.items):
        items = block.items
        figures = terms.likeness(*own, items.terms, items.term_offsets, items.term_weights, pairs)
        order = np.lexsort((items.keys[pairs[:, 1]], -figures[:, 0], pairs[:, 0]))
        (numbers, matched), (scores, shares, word_shares) = pairs[order].T, figures[order].T
        second = np.append(scores[1:] * (numbers[1:] == numbers[:-1]), 0)
        is_best = np.diff(numbers, prepend=-1) != 0
        found = (
            is_best
            & (scores - RUNNER_UP * second >= bars[texts.owners[numbers]])
            & (shares >= REPHRASED_SHARE)
        )
        found &= word_shares >= WORDS_SHARE
        yield Leaks(
            texts.owners[numbers[found]],
            items.keys[matched[found]],
            np.full(found.sum(), REPHRASED),
            shares[found],
            np.array(texts.openings(numbers[found]), object),
        )
