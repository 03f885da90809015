"""The passages of a reference's items that are looked for."""

from itertools import cycle
from string import ascii_lowercase
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakesieve.kernels.buffers import as_numpy, frozen, offsets_of
from lakesieve.kernels.jit import Array
from lakesieve.kernels.patterns import matching
from lakesieve.kernels.shingles import Segments
from lakesieve.matching.leaks.texts import FIELD, OPTION, Texts

# The whole question; one of a chat's several prompts; a short question run together with its
# support; and the answer.
QUESTION, TURN, SUPPORTED, ANSWER = range(4)
# The words that make a passage in a longer text no chance. An answer could well be written twice.
SURE_WORDS, ANSWER_WORDS = 13, 30
# A Chinese character says about this much of an English word.
CHARACTER_WORDS = 0.6
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
STORY_TOKENS = 8


class Plan(NamedTuple):
    """In order of item. Passage n is made of the texts of `segments`' row n."""

    texts: Texts
    segments: Segments
    items: Array
    kinds: Array
    words: Array


def words_of(texts: Texts) -> Array:
    """The length of each text."""
    wide = pc.subtract(pc.binary_length(texts.texts), pc.utf8_length(texts.texts)).fill_null(0)
    # Each such character takes three bytes.
    unspaced = np.minimum(as_numpy(wide) // 2, texts.sizes) * matching(texts.texts, UNSPACED)
    words: Array = texts.sizes - (1 - CHARACTER_WORDS) * unspaced
    return words


def is_brief(texts: Texts) -> Array:
    """Which items ask too little to be known by their question alone."""
    brief: Array = texts.total(words_of(texts) * texts.is_question) < SURE_WORDS
    return brief


def support_of(texts: Texts) -> Array:
    """The texts that bear a question out: its options, or if it is brief and has none, the longest
    of its other fields, which will be the story that it asks about."""
    support = (texts.parts == OPTION) & (texts.sizes > 0)
    wanting = is_brief(texts) & (texts.total(support) == 0)
    fields = np.flatnonzero(
        (texts.parts == FIELD) & (texts.sizes >= STORY_TOKENS) & wanting[texts.owners]
    )
    longest_first = fields[np.argsort(-texts.sizes[fields], kind="stable")]
    support[longest_first[np.unique(texts.owners[longest_first], return_index=True)[1]]] = True
    found: Array = support
    return found


def plan_of(items: Texts) -> Plan:
    texts = items.with_fields([_run_together(items)])
    words, each = words_of(texts), np.arange(len(texts.sizes))
    several = texts.total(texts.is_question)[texts.owners] > 1
    chosen = {
        QUESTION: texts.is_question,
        TURN: texts.is_question & several & texts.is_chat[texts.owners] & (words >= SURE_WORDS),
        SUPPORTED: each >= len(items.sizes),
        ANSWER: texts.is_answer
        & (texts.total(words * texts.is_answer) >= ANSWER_WORDS)[texts.owners],
    }
    numbers = np.concatenate([each[own] for own in chosen.values()])
    kinds = np.repeat([*chosen], [own.sum() for own in chosen.values()])
    order = np.lexsort((kinds, texts.owners[numbers]))
    numbers, kinds, owners = numbers[order], kinds[order], texts.owners[numbers[order]]
    starts = np.flatnonzero((np.diff(4 * owners + kinds, prepend=-1) != 0) | (kinds == TURN))
    sizes = np.diff(starts, append=len(numbers))
    segments = Segments(offsets_of(sizes), frozen(numbers), frozen(numbers * 0))
    return Plan(
        texts, segments, owners[starts], kinds[starts], np.add.reduceat(words[numbers], starts)
    )


def _run_together(items: Texts) -> tuple[pa.Array, Array, Array]:
    """Each brief question with its support, as a prompt would spell them: a few words make no
    shingle that a longer text has."""
    support = support_of(items)
    wanted = is_brief(items) & (items.total(support) > 0)
    spelt: dict[int, list[str]] = {row: [] for row in np.flatnonzero(wanted).tolist()}
    letters = {row: cycle(ascii_lowercase) for row in spelt}
    for chosen in (support & (items.parts == FIELD), items.is_question, items.parts == OPTION):
        own = np.flatnonzero(chosen & wanted[items.owners] & (items.sizes > 0))
        for at, text in zip(own.tolist(), items.texts.take(own).to_pylist(), strict=True):
            row = int(items.owners[at])
            spelt[row] += [next(letters[row]), text] if items.parts[at] == OPTION else [text]
    texts = pa.array(map(" ".join, spelt.values()), pa.string())
    return texts, np.array([*spelt], np.int64), np.full(len(spelt), FIELD)
