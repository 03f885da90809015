"""What an overlap with a passage amounts to."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lakesieve.kernels import overlaps
from lakesieve.kernels.alphabet import OPERATOR
from lakesieve.kernels.jit import Array
from lakesieve.kernels.overlaps import COVERAGE, RAREST, SIMILARITY, SPAN, UNSHARED
from lakesieve.matching.leaks import passages
from lakesieve.matching.leaks.blocks import Block
from lakesieve.matching.leaks.passages import ANSWER_WORDS, QUESTION, SUPPORTED, SURE_WORDS, TURN
from lakesieve.matching.leaks.texts import Texts

SURE = ("exact_copy", "near_copy", "contained")
DOUBTFUL = ("short_match", "answer_contained", "partial_match", "rephrased", "translated")
REASONS = (*SURE, *DOUBTFUL)
EXACT, NEAR, CONTAINED, SHORT, ANSWER, PARTIAL, REPHRASED, TRANSLATED, NOTHING = range(
    len(REASONS) + 1
)
# The words that make a whole prompt no chance.
WHOLE_WORDS = 5
# The least shares: of what is no template for a near copy, of a question for a partial match,
# and of the support that bears a question out.
NEAR_SHARE, PARTIAL_SHARE, SUPPORT_SHARE = 0.7, 0.5, 0.75
# With this many tokens missing at one end, a row may hold the item's passage but not its question.
QUESTION_TOKENS = 6


class Bars(NamedTuple):
    near: float
    contained: float
    rephrased: float | None


@dataclass
class Sightings:
    """Rows that overlap passages of one block. Each array has a value for each pair."""

    texts: Texts
    block: Block
    rows: Array
    passages: Array
    figures: Array
    bars: Bars

    def __post_init__(self) -> None:
        about, figures = self.block.about, self.figures
        self.items, self.kinds = about.items[self.passages], about.kinds[self.passages]
        self.length = about.words[self.passages]
        self.words = figures[:, SPAN] * self.length
        self.is_own = figures[:, RAREST] < self.block.passages.many[0]
        # A turn that many items share is no item.
        self.is_asked = (self.kinds == QUESTION) | ((self.kinds == TURN) & self.is_own)
        self.exact = self.texts.haystack.prompt_hashes[self.rows] == about.hashes[self.passages]
        self.near = figures[:, SIMILARITY] >= self.bars.near
        self.near &= figures[:, UNSHARED] >= min(NEAR_SHARE, self.bars.near)
        self.share = np.maximum(figures[:, COVERAGE], figures[:, UNSHARED])
        # An item that has no text of its own has to be there word for word.
        self.inside = self.share >= np.where(self.is_own, self.bars.contained, 1 - 1e-9)
        self.inside &= figures[:, overlaps.MISSING_END] < QUESTION_TOKENS

    def reasons(self) -> Array:
        matches, sure = self._matches(), self._is_sure()
        is_short = self.exact | (self._is_verbatim() & self.is_own & (self.words >= WHOLE_WORDS))
        supported = (self.kinds == SUPPORTED) & (self._borne_out > 0)
        answered = (self.kinds == passages.ANSWER) & self.inside & (self.words >= ANSWER_WORDS)
        is_much = self.figures[:, overlaps.OWN_SPAN] * self.length >= 2 * SURE_WORDS
        partly = (self.figures[:, COVERAGE] >= PARTIAL_SHARE) & (self.figures[:, RAREST] == 1)
        conditions = [
            matches & sure & self.exact,
            matches & sure & self.near,
            (matches & sure) | (supported & (self.length >= SURE_WORDS)),
            (matches & is_short) | supported,
            answered & self.is_own,
            self.is_asked & is_much & (partly | (self.share >= self.bars.contained)),
        ]
        return np.select(conditions, range(REPHRASED), NOTHING)

    def scores(self, reasons: Array) -> Array:
        share = np.where(self.kinds == SUPPORTED, 1.0, self.share)
        return np.choose(reasons.clip(0, 2), [1.0, self.figures[:, SIMILARITY], share])

    @cached_property
    def _overlaps(self) -> Array:
        found: Array = self.is_asked & (self.exact | self.near | self.inside)
        return found

    def _matches(self) -> Array:
        """A question that several items ask, each with other support, is nothing without it."""
        has_support = np.diff(self.block.items.support_offsets)[self.items] > 0
        stands = ~has_support | (self._borne_out > 0) | (self.figures[:, RAREST] == 1)
        found: Array = self._overlaps & stands
        return found

    def _is_sure(self) -> Array:
        items, texts = self.block.items, self.texts
        whole = (self.exact | self.near) & (~items.has_options[self.items] | (self._borne_out > 0))
        # A short prompt is a sure copy when there is nothing else in which the two differ.
        answer, theirs = items.answers[self.items], texts.hashes(texts.is_answer)[self.rows]
        alone = (answer == 0) | (theirs == 0) | (answer == theirs) | (self._borne_out > 0)
        is_long = self.words + self._borne_out >= SURE_WORDS
        sure: Array = is_long | (whole & ((self.words >= WHOLE_WORDS) | alone))
        return sure

    def _is_verbatim(self) -> Array:
        """In a short question every word counts, common ones too, but for a long template."""
        but_template = (self.figures[:, UNSHARED] == 1) & (self.length - self.words >= SURE_WORDS)
        found: Array = (self.figures[:, SPAN] == 1) | but_template
        return found

    @cached_property
    def _borne_out(self) -> Array:
        """How many words the item's support has, where the row has most of them too. A passage
        that was found by its support alone also needs every word of its question."""
        items, counts = self.block.items, np.zeros(len(self.rows))
        wanted = self._overlaps | (self.kinds == SUPPORTED)
        wanted &= np.diff(items.support_offsets)[self.items] > 0
        if not wanted.any():
            return counts
        tokens, bounds = self.texts.tokens_of(self.texts.sizes > 0)
        last, held = -1, set[int]()
        for at in np.flatnonzero(wanted).tolist():
            if (row := self.rows[at]) != last:
                last, held = row, _words(tokens, bounds, row)
            support = _words(items.support, items.support_offsets, self.items[at])
            stem = _words(items.stems, items.stem_offsets, self.items[at])
            is_asked = self.kinds[at] != SUPPORTED or stem <= held
            counts[at] = len(support) * (
                is_asked and len(support & held) >= SUPPORT_SHARE * len(support)
            )
        return counts


def _words(tokens: Array, offsets: Array, number: int) -> set[int]:
    own = tokens[offsets[number] : offsets[number + 1]]
    return set(own[own & 3 != OPERATOR].tolist())
