"""Rows that rephrase or translate an item of a reference, by their vectors and their rare words."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame

from lakesieve.engine.parts import Batches
from lakesieve.errors import InputError
from lakesieve.kernels import terms
from lakesieve.kernels.buffers import as_numpy, blobs, byte_spans, frozen
from lakesieve.kernels.jit import Array
from lakesieve.kernels.tokens import tokenize
from lakesieve.kernels.vectors import as_matrix
from lakesieve.matching.leaks.findings import SEEN
from lakesieve.matching.leaks.texts import OPTION, QUOTED_CHARACTERS, Texts, segments_of
from lakesieve.meaning.asking import fetched
from lakesieve.meaning.embedding import embedder
from lakesieve.meaning.neighbours import nearest
from lakesieve.models.language import SAMPLE_BYTES, language_of
from lakesieve.records.options import Reading
from lakesieve.stages.arrays import Stored, store
from lakesieve.stages.kinds import SideTable
from lakesieve.stages.rows import Rows
from lakesieve.stages.shards import Shards
from lakesieve.stages.workspace import Workspace

CANDIDATES, MOST_ITEMS, LEAST_COSINE = 6, 500_000, 0.55
# A row that is nearly as like other items is only on their topic. So much of that is taken off.
RUNNER_UP, CROWD = 0.4, 0.5
# Within one language, vectors alone have to stand out by so much more.
SAME_LANGUAGE = 0.25
NUMBER = re.compile(r"\d+")
ASKING = pa.schema({"_row": pa.int64(), "question": pa.string()})


class Items(NamedTuple):
    keys: Array
    vectors: Array
    terms: Array
    term_offsets: Array
    weights: Array
    texts: Array
    text_offsets: Array


def _questions(rows: Rows) -> list[pa.Array]:
    """With their options."""
    own = Texts.of(rows)
    chosen = own.segments(own.is_question | (own.parts == OPTION))
    lists = pa.ListArray.from_arrays(
        chosen.starts.astype(np.int32), own.texts.take(chosen.texts).fill_null("")
    )
    text = pc.utf8_trim_whitespace(pc.binary_join(lists, "\n"))
    return [pc.if_else(pc.equal(text, ""), None, text)]


def _terms_of(texts: pa.Array) -> terms.Terms:
    each = np.arange(len(texts))
    return terms.terms(tokenize(texts), segments_of(each, each, len(texts)))


def _asking(shards: Shards, options: Reading, keys: pa.Table) -> Batches:
    for own, rows in fetched(shards, options, keys):
        yield pa.record_batch([own["_row"], *_questions(rows)], schema=ASKING)


def items_of(table: SideTable, workspace: Workspace) -> Stored:
    own, rows = table.workspace, table.rows.where("_item IS NOT NULL")
    if own.rows > MOST_ITEMS:
        raise InputError(f"--semantic takes up to {MOST_ITEMS:,} items in a reference")
    asking = partial(_asking, own.shards, own.options)
    texts = own.stash_groups(*own.by_shard(rows.select("_row")), asking, ASKING).frame
    vectors = embedder(workspace).vectors(rows, own, _questions)
    found = (
        rows.select("_row", "_id", "_item")
        .join(texts, "_row")
        .join(vectors, "_row")
        .toArrow()
        .sort_by("_id")
    )
    if not len(found):
        raise InputError("none of its items has a vector")
    keys, firsts = np.unique(as_numpy(found["_item"]), return_index=True)
    questions = found["question"].take(firsts).combine_chunks().cast(pa.string())
    words = _terms_of(questions)
    arrays = (
        keys,
        as_matrix(found["vector"])[firsts],
        *words,
        terms.rarity(words)[1],
        *byte_spans(questions),
    )
    return store([arrays], workspace.scratch)


@dataclass(frozen=True)
class Search:
    references: Sequence[Stored]
    rephrased: float
    translated: float

    def __call__(self, rows: DataFrame, workspace: Workspace) -> DataFrame:
        vectors = embedder(workspace).vectors(rows, workspace, _questions)
        own = rows.select("_row", "_id").join(vectors.select("_row", "vector"), "_row")
        searching = partial(self._leaks, workspace.shards, workspace.options)
        return workspace.stash_groups(*workspace.by_shard(own), searching, SEEN).frame

    def _leaks(self, shards: Shards, options: Reading, keys: pa.Table) -> Batches:
        for own, rows in fetched(shards, options, keys):
            (questions,), vectors = _questions(rows), as_matrix(own["vector"])
            for items in (stored.load(Items) for stored in self.references):
                chosen, best, reasons, cosines = self._matches(
                    questions.fill_null(""), vectors, items
                )
                passages = pc.utf8_slice_codeunits(questions.take(chosen), 0, QUOTED_CHARACTERS)
                lead = own.select(["_row", "_id"]).take(chosen).columns
                yield pa.record_batch(
                    [*lead, items.keys[best], reasons, cosines, passages], schema=SEEN
                )

    def _matches(self, questions: pa.Array, vectors: Array, items: Items) -> tuple[Array, ...]:
        theirs = items.vectors.reshape(len(items.keys), -1)
        if theirs.shape[1] != vectors.shape[1]:
            raise InputError("the reference's vectors have another length than the rows'")
        cosines, places = nearest(vectors, theirs, CANDIDATES)
        near = np.flatnonzero(cosines[:, 0] >= LEAST_COSINE)
        cosines, places, texts = (
            cosines[near].astype(float).round(4),
            places[near],
            questions.take(near),
        )
        pairs = frozen(
            np.column_stack([np.repeat(np.arange(len(near)), places.shape[1]), places.ravel()])
        )
        likeness = terms.likeness(
            *_terms_of(texts), items.terms, items.term_offsets, items.weights, pairs
        )
        means = (cosines + likeness[:, 0].reshape(places.shape)) / 2
        ranked = np.sort(np.pad(means, ((0, 0), (1, 0))), axis=1)
        # A reference of few items has no runner-up to tell how alike any two texts are.
        is_rephrased = ranked[:, -1] - RUNNER_UP * np.maximum(ranked[:, -2], 0.3) >= self.rephrased
        crowd = np.maximum(cosines[:, 1:].sum(axis=1) / (CANDIDATES - 1), 0.3)
        margins, best = cosines[:, 0] - CROWD * crowd, means.argmax(axis=1) * is_rephrased
        spelt, is_translated = blobs(items.texts, items.text_offsets).view(pa.string()), margins > 1
        for at in np.flatnonzero(margins >= self.translated):
            text, item = texts[at].as_py(), spelt[places[at, best[at]]].as_py()
            if _keeps_numbers(text, item):
                is_translated[at] = _differ_in_language(text, item)
                is_rephrased[at] |= margins[at] >= self.translated + SAME_LANGUAGE
        found = is_rephrased | is_translated
        picked = np.flatnonzero(found), best[found]
        reasons = np.where(is_translated, "translated", "rephrased")
        return near[found], places[picked], reasons[found], cosines[picked]


def _keeps_numbers(text: str, item: str) -> bool:
    kept, numbers = ({*NUMBER.findall(own.replace(",", ""))} for own in (text, item))
    return len(numbers) < 2 or 3 * len(kept & numbers) >= 2 * len(numbers)


def _differ_in_language(text: str, item: str) -> bool:
    """The detector has to be sure of one, and to have a guess at the other."""
    (ours, sure), (theirs, also) = (language_of(own[:SAMPLE_BYTES]) for own in (text, item))
    return ours != theirs and max(sure, also) > 0.5 and min(sure, also) > 0
