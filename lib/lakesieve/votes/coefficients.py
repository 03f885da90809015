"""Agreement beyond chance, with 95% confidence intervals. None where it is not defined."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse, special

from lakesieve.kernels.jit import Array
from lakesieve.votes.ballots import Ballots

GROUPS = 200
PAIRED_ANNOTATORS, PAIRED_LABELS = 500, 200
KAPPA_READINGS = {
    0.8: "almost perfect",
    0.6: "substantial",
    0.4: "moderate",
    0.2: "fair",
    0: "slight",
}


class Coefficient(NamedTuple):
    value: float
    low: float
    high: float


def kappa_reading(value: float) -> str:
    """After Landis and Koch."""
    return next(
        (word for least, word in KAPPA_READINGS.items() if value > least), "no better than chance"
    )


def alpha_reading(value: float) -> str:
    """After Krippendorff."""
    return "reliable" if value >= 0.8 else "tentative" if value >= 0.667 else "unreliable"


def fleiss_kappa(votes: Ballots) -> Coefficient | None:
    """Items may have different numbers of votes."""
    counts, sizes = _pairable(votes)
    agreeing = ((counts * counts).sum(axis=1) - sizes) / (sizes * (sizes - 1))

    def kappa(sums: Array, labels: Array) -> Array:
        chance = (labels**2).sum(axis=1) / labels.sum(axis=1) ** 2
        return (sums[:, 0] / sums[:, 1] - chance) / (1 - chance)  # type: ignore[no-any-return]

    return _jackknifed(kappa, np.column_stack([agreeing, np.ones(len(sizes))]), counts)


def krippendorff_alpha(votes: Ballots, level: str, values: Array) -> Coefficient | None:
    """`values` are the labels' places on the scale. Ordinal distances are those of mean ranks."""
    counts, sizes = _pairable(votes)
    if level == "ordinal":
        ranks = np.unique(values, return_inverse=True)[1]
        totals = np.bincount(ranks, counts.sum(axis=0))
        values = (np.cumsum(totals) - totals / 2)[ranks]
    values = values - values.mean()

    def differences(own: Any) -> Array:
        """Summed over all pairs of the votes in each row."""
        size = own.sum(axis=1)
        if level == "nominal":
            return size**2 - (own * own).sum(axis=1)  # type: ignore[no-any-return]
        return size * (own @ values**2) - (own @ values) ** 2  # type: ignore[no-any-return]

    def alpha(sums: Array, labels: Array) -> Array:
        return 1 - sums[:, 0] * (labels.sum(axis=1) - 1) / differences(labels)  # type: ignore[no-any-return]

    if len(np.unique(values[counts.sum(axis=0) > 0])) < 2:
        return None
    return _jackknifed(alpha, (differences(counts) / (sizes - 1))[:, None], counts)


def _pairable(votes: Ballots) -> tuple[Any, Array]:
    return votes.counts[votes.sizes > 1], votes.sizes[votes.sizes > 1].astype(float)


def _jackknifed(
    coefficient: Callable[[Array, Array], Array], figures: Array, counts: Any
) -> Coefficient | None:
    """Of the items' summed figures and label counts; then again without each group of items."""
    size = len(figures)
    if not size:
        return None
    groups = min(size, GROUPS, max(2, 20_000_000 // counts.shape[1]))
    members = sparse.csr_array((np.ones(size), (np.arange(size) % groups, np.arange(size))))
    parts = members @ figures, (members @ counts).toarray()
    with np.errstate(all="ignore"):
        value, *others = coefficient(
            *(own.sum(axis=0) - np.vstack([0 * own[:1], own]) for own in parts)
        )
    if not np.isfinite(value):
        return None
    if not np.isfinite(others).all():
        return Coefficient(float(value), -1.0, 1.0)
    reach = special.stdtrit(groups - 1, 0.975) * np.sqrt((groups - 1) * np.var(others))
    return Coefficient(
        float(value), max(float(value - reach), -1.0), min(float(value + reach), 1.0)
    )


def cohen_kappas(votes: Ballots) -> pa.Table:
    """For each two of the busiest annotators who share an item, with Cohen's own interval."""
    busiest = np.sort(np.argsort(-np.bincount(votes.annotators), kind="stable")[:PAIRED_ANNOTATORS])
    shape = len(votes.item_names), len(votes.annotator_names)

    def voted(chosen: Any) -> Any:
        places = votes.items[chosen], votes.annotators[chosen]
        return sparse.csc_array((np.ones(len(places[0])), places), shape)[:, busiest]

    every = voted(slice(None))
    shared = (every.T @ every).toarray() * (len(votes.label_names) <= PAIRED_LABELS)
    agreed, chance = np.zeros((2, *shared.shape))
    for label in range(len(votes.label_names) * bool(shared.any())):
        said = ((own := voted(votes.labels == label)).T @ every).toarray()
        agreed, chance = agreed + (own.T @ own).toarray(), chance + said * said.T
    first, second = pairs = np.nonzero(np.triu(shared, 1))
    items, seen, expected = (
        shared[pairs],
        agreed[pairs] / shared[pairs],
        chance[pairs] / shared[pairs] ** 2,
    )
    room = np.where(expected < 1, 1 - expected, np.nan)
    # The two added agreements and disagreements keep a few items from giving no interval at all.
    likely = (agreed[pairs] + 2) / (items + 4)
    kappa, reach = (seen - expected) / room, 1.96 * np.sqrt(likely * (1 - likely) / items) / room
    figures = {
        "agreement": seen,
        "kappa": kappa,
        "low": (kappa - reach).clip(-1),
        "high": (kappa + reach).clip(max=1),
    }
    return pa.table(
        {
            "annotator": votes.annotator_names.take(busiest[first]),
            "other": votes.annotator_names.take(busiest[second]),
            "items": items.astype(np.int64),
            **{name: pa.array(own, from_pandas=True) for name, own in figures.items()},
            "reading": pa.array(
                [None if k != k else kappa_reading(k) for k in kappa.tolist()], pa.string()
            ),
        }
    )
