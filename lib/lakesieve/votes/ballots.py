"""Votes as arrays of numbers, in an order that does not depend on how they were read."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from lakesieve.errors import InputError
from lakesieve.kernels.buffers import as_numpy, frozen
from lakesieve.kernels.jit import Array
from lakesieve.records import cells

NO_TIME = np.iinfo(np.int64).min
# A longer gap between two votes is a break.
LONGEST_VOTE_SECONDS = 1800
# How a gold label that is not known may be written, unless someone has voted for just that.
GAPS = pa.array(["nan", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "-", "?"])


def numbered(values: pa.ChunkedArray) -> tuple[Array, pa.Array]:
    """Each value's place among the different ones, in their order. A null gets -1."""
    encoded = values.combine_chunks().dictionary_encode()
    order = as_numpy(pc.sort_indices(encoded.dictionary))
    places = np.append(np.argsort(order), -1)
    return places[as_numpy(encoded.indices.fill_null(len(order)))], encoded.dictionary.take(order)


@dataclass(frozen=True)
class Ballots:
    """Each annotator's last vote on each item, by item. Earlier ones only show consistency."""

    items: Array
    annotators: Array
    labels: Array
    times: Array
    item_names: pa.Array
    annotator_names: pa.Array
    label_names: pa.Array
    # By item: the right label, or -1.
    gold: Array
    # By annotator: the votes that repeat their own, those that agree with it, and seconds a vote.
    repeats: Array
    consistent: Array
    paces: Array

    @classmethod
    def of(cls, votes: pa.Table) -> "Ballots":
        items, item_names = numbered(votes["_item"])
        people, names = numbered(votes["_annotator"])
        labels, label_names, gold = _labels_and_gold(votes, items, item_names)
        times = as_numpy(votes["_voted_at"].fill_null(NO_TIME))
        paces = _paces(people, times, as_numpy(votes["_seconds"].fill_null(np.nan)), len(names))
        order = np.lexsort((labels, as_numpy(votes["_place"]), times, items * len(names) + people))
        items, people, labels, times = (own[order] for own in (items, people, labels, times))
        again = (np.diff(items) == 0) & (np.diff(people) == 0)
        repeats = np.bincount(people[1:][again], minlength=len(names))
        consistent = np.bincount(people[1:][again & (np.diff(labels) == 0)], minlength=len(names))
        is_last = np.append(~again, True)
        items, people, labels, times = (
            frozen(own[is_last]) for own in (items, people, labels, times)
        )
        named = item_names, names, label_names
        return cls(items, people, labels, times, *named, gold, repeats, consistent, paces)

    @cached_property
    def commonest(self) -> Array:
        """By item, the votes that its commonest label has."""
        most: Array = self.counts.max(axis=1).toarray().ravel()
        return most

    @cached_property
    def counts(self) -> Any:
        """As [item, label]."""
        shape = len(self.item_names), len(self.label_names)
        return sparse.csr_array((np.ones(len(self.items)), (self.items, self.labels)), shape)

    @cached_property
    def sizes(self) -> Array:
        return np.bincount(self.items)

    def label_numbers(self) -> Array:
        """NaN for a label that is no number."""
        return as_numpy(cells.parsed(self.label_names, pa.float64()).fill_null(np.nan))


def _labels_and_gold(
    votes: pa.Table, items: Array, item_names: pa.Array
) -> tuple[Array, pa.Array, Array]:
    cast, stated = votes["_vote"], votes["_gold"]
    is_cast = pc.is_in(stated, cast.unique())
    stated = pc.if_else(pc.and_not(pc.is_in(stated, GAPS), is_cast), None, stated)
    if stated.null_count < len(stated) and not pc.any(is_cast).as_py():
        example = pc.min(stated).as_py()[:40]
        raise InputError(
            f"no vote is spelt like a gold label, such as {example!r}: spell them alike"
        )
    both, names = numbered(pa.chunked_array([*cast.chunks, *stated.chunks]))
    (labels, given), gold = both.reshape(2, -1), np.full(len(item_names), -1)
    np.maximum.at(gold, items, given)
    for item in np.sort(items[(given >= 0) & (given != gold[items])])[:1]:
        raise InputError(
            f"the item {item_names[item].as_py()[:40]!r} has two different gold labels"
        )
    return labels, names, gold


def _paces(people: Array, times: Array, seconds: Array, size: int) -> Array:
    """Each annotator's median, from the stated durations or else from the gaps between votes."""
    if np.isnan(seconds).all() and (timed := times != NO_TIME).any():
        order = np.lexsort((times[timed], people[timed]))
        people, gaps = people[timed][order], np.diff(times[timed][order]) / 1e6
        is_work = (np.diff(people) == 0) & (gaps > 0) & (gaps <= LONGEST_VOTE_SECONDS)
        people, seconds = people[1:][is_work], gaps[is_work]
    people, seconds = people[np.isfinite(seconds)], seconds[np.isfinite(seconds)]
    ordered, counts = (
        np.append(seconds[np.lexsort((seconds, people))], np.nan),
        np.bincount(people, minlength=size),
    )
    starts = np.cumsum(counts) - counts
    return np.where(
        counts, (ordered[starts + (counts - 1) // 2] + ordered[starts + counts // 2]) / 2, np.nan
    )
