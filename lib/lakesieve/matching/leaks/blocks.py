"""A block: as many items of one reference as one task can index."""

from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from lakesieve.kernels import overlaps, terms
from lakesieve.kernels.buffers import as_numpy, frozen, offsets_of
from lakesieve.kernels.directory import Entries
from lakesieve.kernels.jit import Array, U
from lakesieve.kernels.patterns import matching
from lakesieve.kernels.sets import holders
from lakesieve.kernels.shingles import shingles
from lakesieve.matching.features import combined
from lakesieve.matching.leaks.texts import OPTION, Texts, segments_of

# A Chinese character says about this much of an English word.
CHARACTER_WORDS = 0.6
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
# A shorter answer could well be written twice.
ANSWER_WORDS = 30
# Text is a template when this many items share it; in a small reference, a fifth of them.
MANY = (3, 10)
GAP_TOKENS = 50
# Only texts up to this length are taken for rephrasings, and only words that so few items share.
REPHRASED_TOKENS, RARE_SHARERS = 400, 100


class Items(NamedTuple):
    """Item n has two passages: number 2n is its question, and 2n + 1 its answer."""

    keys: Array
    # For each passage.
    hashes: Array
    words: Array
    options: Array
    option_offsets: Array
    terms: Array
    term_offsets: Array
    term_weights: Array


class Block(NamedTuple):
    items: Items
    passages: overlaps.Passages
    anchors: Entries
    term_anchors: Entries


def item_keys(texts: Texts, reference: int) -> Array:
    """Equal for the items of one reference that ask the same and offer the same options."""
    asked = [texts.hashes(texts.is_question), texts.hashes(texts.parts == OPTION)]
    return combined(np.column_stack([*asked, np.full(texts.rows, reference, np.uint64)]))


def block_of(texts: Texts, keys: Array, blocks: int) -> Block:
    """The items have distinct keys, and are one of their reference's `blocks`."""
    sides = 2 * texts.owners + texts.is_answer
    compared = np.flatnonzero(texts.is_question | texts.is_answer)
    segments = segments_of(sides, compared, 2 * texts.rows)
    hashes, counts = shingles(texts.tokens, segments)
    offsets = offsets_of(counts[:, 0])
    many = np.clip([texts.rows // 5], *MANY)
    passages = overlaps.Passages(
        hashes, offsets, frozen(holders(hashes, frozen(offsets[::2]))), frozen(many)
    )

    unspaced = as_numpy(pc.binary_length(texts.texts).fill_null(0)) - as_numpy(
        pc.utf8_length(texts.texts).fill_null(0)
    )
    # Each such character takes three bytes.
    unspaced = np.minimum(unspaced // 2, texts.sizes) * matching(texts.texts, UNSPACED)
    lengths = (texts.sizes - (1 - CHARACTER_WORDS) * unspaced)[compared]
    words = np.bincount(sides[compared], lengths, 2 * texts.rows)

    brief = texts.total(texts.sizes * texts.is_question) <= REPHRASED_TOKENS
    own = terms.terms(texts.tokens, texts.segments(texts.is_question & brief[texts.owners]))
    sharers, weights = terms.rarity(own)
    whole = np.column_stack([texts.hashes(texts.is_question), texts.hashes(texts.is_answer)])
    options = texts.tokens_of(texts.parts == OPTION)
    items = Items(keys, whole.ravel(), words, *options, *own, weights)
    # A word is looked up in every block, so the more there are, the rarer it has to be.
    rare = terms.term_anchors(own, sharers, weights, RARE_SHARERS // blocks)
    return Block(items, passages, _anchors(items, passages, segments.starts), rare.ordered())


def _anchors(items: Items, passages: overlaps.Passages, text_starts: Array) -> Entries:
    """With the hash of each whole question, so that no exact copy depends on its anchors."""
    numbers = np.arange(len(items.words))
    questions = numbers[::2]
    wanted = numbers[(numbers % 2 == 0) | (items.words >= ANSWER_WORDS)]
    whole = Entries(items.hashes[::2], questions, np.full(len(questions), U(overlaps.ALL_VOTES)))
    both = zip(overlaps.anchors(passages, wanted), whole, strict=True)
    keys, owners, votes = map(np.concatenate, both)
    # Answers of any length may stand between the turns of a question.
    reach = np.where(np.diff(text_starts) > 1, 2**31, np.diff(passages.offsets) + GAP_TOKENS)
    return Entries(keys, owners, votes | reach[owners].astype(np.uint64) << U(32)).ordered()
