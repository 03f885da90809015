"""A block: as many items of one reference as one task can index."""

from typing import NamedTuple

import numpy as np

from lakesieve.kernels import overlaps, terms
from lakesieve.kernels.buffers import frozen, offsets_of
from lakesieve.kernels.directory import Entries
from lakesieve.kernels.fingerprints import combined, part_hashes
from lakesieve.kernels.jit import Array, U
from lakesieve.kernels.sets import holders
from lakesieve.kernels.shingles import shingles
from lakesieve.matching.leaks.passages import QUESTION, TURN, Plan, plan_of, support_of
from lakesieve.matching.leaks.texts import OPTION, Texts

# Text is a template when this many items share it; in a small reference, a fifth of them.
MANY = (3, 10)
GAP_TOKENS = 50
# Only texts up to this length are taken for rephrasings, and only words that so few items share.
REPHRASED_TOKENS, RARE_SHARERS = 400, 100


class Items(NamedTuple):
    keys: Array
    answers: Array
    has_options: Array
    # Tokens: of the support, and of a question that has any.
    support: Array
    support_offsets: Array
    stems: Array
    stem_offsets: Array
    terms: Array
    term_offsets: Array
    term_weights: Array


class About(NamedTuple):
    """For each passage."""

    items: Array
    kinds: Array
    words: Array
    hashes: Array


class Block(NamedTuple):
    items: Items
    about: About
    passages: overlaps.Passages
    anchors: Entries
    term_anchors: Entries


def item_keys(texts: Texts, reference: int) -> Array:
    """Equal for the items of one reference that ask the same, with the same support."""
    asked = [texts.hashes(texts.is_question), texts.hashes(support_of(texts))]
    return combined(np.column_stack([*asked, np.full(texts.rows, reference, np.uint64)]))


def block_of(texts: Texts, keys: Array, blocks: int) -> Block:
    """The items have distinct keys, and are one of their reference's `blocks`."""
    plan = plan_of(texts)
    hashes, counts = shingles(plan.texts.tokens, plan.segments)
    offsets, firsts = offsets_of(counts[:, 0]), offsets_of(np.bincount(plan.items))
    sharers, many = holders(hashes, frozen(offsets[firsts])), np.clip([texts.rows // 5], *MANY)
    passages = overlaps.Passages(hashes, offsets, frozen(sharers), frozen(many))
    about = About(*plan[2:], part_hashes(plan.texts.tokens, plan.segments)[:, 0])

    brief = texts.total(texts.sizes * texts.is_question) <= REPHRASED_TOKENS
    own = terms.terms(texts.tokens, texts.segments(texts.is_question & brief[texts.owners]))
    term_sharers, weights = terms.rarity(own)
    # A word is looked up in every block, so the more there are, the rarer it has to be.
    rare = terms.term_anchors(own, term_sharers, weights, RARE_SHARERS // blocks)

    support = support_of(texts)
    stems = texts.is_question & (texts.total(support) > 0)[texts.owners]
    has_options = texts.total(support & (texts.parts == OPTION)) > 0
    tokens = (*texts.tokens_of(support), *texts.tokens_of(stems))
    items = Items(keys, texts.hashes(texts.is_answer), has_options, *tokens, *own, weights)
    return Block(items, about, passages, _anchors(plan, about, passages), rare.ordered())


def _anchors(plan: Plan, about: About, passages: overlaps.Passages) -> Entries:
    """With the hash of each whole question, so that no exact copy depends on its anchors."""
    asked = np.flatnonzero(np.isin(about.kinds, (QUESTION, TURN)))
    whole = Entries(about.hashes[asked], asked, np.full(len(asked), U(overlaps.ALL_VOTES)))
    keys, owners, votes = map(np.concatenate, zip(overlaps.anchors(passages), whole, strict=True))
    # Answers of any length may stand between the turns of a question.
    is_spread = np.diff(plan.segments.starts) > 1
    reach = np.where(is_spread, 2**31, np.diff(passages.offsets) + GAP_TOKENS)
    return Entries(keys, owners, votes | reach[owners].astype(np.uint64) << U(32)).ordered()
