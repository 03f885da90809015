"""The items' true labels and the annotators' abilities, each estimated from the other."""

from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from lakesieve.kernels.buffers import offsets_of
from lakesieve.kernels.jit import Array
from lakesieve.kernels.votes import reweighed
from lakesieve.votes.ballots import Ballots

MOST_ROUNDS, SETTLED = 100, 1e-4
# In votes, with one more for each wrong label: how far an annotator is taken to err alike
# on all classes.
PRIOR_VOTES = 10
# Past this many numbers in the model, the votes are only counted.
MOST_CELLS = 50_000_000


class Consensus(NamedTuple):
    labels: Array
    confidences: Array
    # For each vote, the chance that it is right by the gold label or else the consensus.
    credits: Array
    method: str


def consensus(votes: Ballots) -> Consensus:
    """Of two annotators who differ, nothing tells which is right."""
    size, people = len(votes.label_names), len(votes.annotator_names)
    if size < 2 or people < 3 or max(people * size, len(votes.item_names)) * size > MOST_CELLS:
        return _by_majority(votes)
    places = votes.annotators * size + votes.labels, votes.items
    cast = sparse.csr_array((np.ones(len(votes.items)), places), (people * size, len(votes.sizes)))
    truths, starts = votes.counts.toarray() / votes.sizes[:, None], offsets_of(votes.sizes)
    for _ in range(MOST_ROUNDS):
        counts, shares = (
            _with_prior((cast @ truths).reshape(-1, size, size)),
            truths.sum(axis=0) + 1,
        )
        if reweighed(starts, votes.annotators, votes.labels, counts, shares, truths) < SETTLED:
            break
    # A lone vote is all that is known of its item.
    labels = np.where(votes.sizes > 1, truths.argmax(axis=1), votes.labels[starts[:-1]])
    credits = _credits(votes, truths[votes.items, votes.labels])
    return Consensus(labels, truths[np.arange(len(labels)), labels], credits, "Dawid-Skene")


def _with_prior(counts: Array) -> Array:
    """Someone with few votes is taken to be as right on each class as on all, so that one slip is
    not taken for a rule."""
    size = counts.shape[1]
    right = (np.trace(counts, axis1=1, axis2=2) + 1.4) / (counts.sum(axis=(1, 2)) + 2)
    usual = np.where(np.eye(size), right[:, None, None], (1 - right[:, None, None]) / (size - 1))
    counts += (PRIOR_VOTES + size - 1) * usual
    return counts


def by_median(votes: Ballots, values: Array) -> Consensus:
    """For labels on a scale. A vote is as right as it is nearer to its item's others, or to the
    gold label, than two votes are to each other by chance."""
    own, starts = values[votes.labels], offsets_of(votes.sizes)
    middles = votes.labels[np.lexsort((own, votes.items))][starts[:-1] + (votes.sizes - 1) // 2]
    others = (np.bincount(votes.items, own)[votes.items] - own) / (
        votes.sizes[votes.items] - 1
    ).clip(1)
    gold = votes.gold[votes.items]
    errors = np.abs(own - np.where(gold >= 0, values[gold], others))
    # The mean distance between two draws from a normal distribution, in its standard deviations.
    credits = (1 - errors / (1.128 * own.std() or 1)).clip(0)
    is_judged = (gold >= 0) | (votes.sizes[votes.items] > 1)
    confidences = np.bincount(votes.items, credits * is_judged) / votes.sizes
    return Consensus(middles, confidences, np.where(is_judged, credits, np.nan), "median")


def _by_majority(votes: Ballots) -> Consensus:
    counts, sizes = votes.counts, votes.sizes[votes.items]
    others = (counts[votes.items, votes.labels] - 1) / np.maximum(sizes - 1, 1)
    shares = votes.commonest / votes.sizes
    return Consensus(counts.argmax(axis=1), shares, _credits(votes, others), "majority")


def _credits(votes: Ballots, chances: Array) -> Array:
    """NaN for a vote that nothing bears out or contradicts."""
    gold = votes.gold[votes.items]
    return np.where(
        gold >= 0, gold == votes.labels, np.where(votes.sizes[votes.items] > 1, chances, np.nan)
    )


class Abilities(NamedTuple):
    """Each annotator's Beta distribution of the chance that a vote is right. Each vote adds its
    credit to a flat prior, so the order in which they arrive makes no difference."""

    right: Array
    wrong: Array

    @classmethod
    def of(cls, votes: Ballots, credits: Array, until: int | None = None) -> "Abilities":
        counted = ~np.isnan(credits) & (True if until is None else votes.times < until)
        people, size = votes.annotators[counted], len(votes.annotator_names)
        return cls(*(1 + np.bincount(people, own[counted], size) for own in (credits, 1 - credits)))

    @property
    def means(self) -> Array:
        return self.right / (self.right + self.wrong)  # type: ignore[no-any-return]

    def quantile(self, share: float) -> Array:
        return special.betaincinv(self.right, self.wrong, share)  # type: ignore[no-any-return]


def work_list(
    votes: Ballots, doubtful: Array, abilities: Abilities, load: int
) -> list[tuple[int, int]]:
    """Items, most doubtful first, each with the ablest annotator who has not seen it and has room.
    Ability counts only as far as votes have shown it, and no one worse than chance is asked."""
    is_useful = abilities.means >= 1 / max(len(votes.label_names), 2)
    room = {
        who: load
        for who in np.argsort(-abilities.quantile(0.025), kind="stable").tolist()
        if is_useful[who]
    }
    starts, found = np.append(0, np.cumsum(votes.sizes)), []
    for item in doubtful.tolist():
        seen = set(votes.annotators[starts[item] : starts[item + 1]].tolist())
        if (who := next((own for own in room if own not in seen), None)) is not None:
            found.append((item, who))
            room[who] -= 1
            if not room[who]:
                del room[who]
    return found
