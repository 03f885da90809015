"""The items' true labels and the annotators' abilities, each estimated from the other."""

from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from lakesieve.kernels.jit import Array
from lakesieve.labelling.noise import softmax
from lakesieve.votes.ballots import Ballots

MOST_ROUNDS, SETTLED = 100, 1e-5
# In votes: how far an annotator is taken to err as they do on their other classes.
PRIOR_VOTES = 1.0
# Past this many numbers in the model, the votes are only counted.
MOST_CELLS = 200_000_000


class Consensus(NamedTuple):
    labels: Array
    confidences: Array
    # For each vote, the chance that it is right by the gold label or else the consensus.
    credits: Array
    method: str


def consensus(votes: Ballots) -> Consensus:
    size = len(votes.label_names)
    if (
        size < 2
        or max(len(votes.annotator_names) * size, len(votes.item_names)) * size > MOST_CELLS
    ):
        return _by_majority(votes)
    cells = votes.annotators * size + votes.labels
    shape = len(votes.item_names), len(votes.annotator_names) * size
    cast = sparse.csr_array((np.ones(len(cells)), (votes.items, cells)), shape)
    truths = votes.counts.toarray() / votes.sizes[:, None]
    for _ in range(MOST_ROUNDS):
        weights = np.log(_confusions((cast.T @ truths).reshape(-1, size, size))).reshape(-1, size)
        before, truths = truths, softmax(cast @ weights + np.log(truths.sum(axis=0) + 1))
        if np.abs(truths - before).mean() < SETTLED:
            break
    credits = _credits(votes, truths[votes.items, votes.labels])
    return Consensus(truths.argmax(axis=1), truths.max(axis=1), credits, "Dawid-Skene")


def _confusions(counts: Array) -> Array:
    """As [annotator, vote, true label]. Someone with few votes is taken to be as right on each
    class as on all, so that one slip is not taken for a rule."""
    size = counts.shape[1]
    right = ((np.trace(counts, axis1=1, axis2=2) + 1.4) / (counts.sum(axis=(1, 2)) + 2))[
        :, None, None
    ]
    own = counts + PRIOR_VOTES * (size - 1) * np.where(
        np.eye(size), right, (1 - right) / (size - 1)
    )
    return own / own.sum(axis=1, keepdims=True)  # type: ignore[no-any-return]


def _by_majority(votes: Ballots) -> Consensus:
    counts, sizes = votes.counts, votes.sizes[votes.items]
    others = (counts[votes.items, votes.labels] - 1) / np.maximum(sizes - 1, 1)
    shares = counts.max(axis=1).toarray().ravel() / votes.sizes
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
