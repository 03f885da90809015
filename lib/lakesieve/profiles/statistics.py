"""How far apart two distributions are, and how likely that is by chance."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from lakesieve.kernels.jit import Array
from lakesieve.profiles.histograms import Histogram, aligned

# The chance is shared between a test of the means, which sees a shift soonest, and one of shape.
MEANS_SHARE = 0.75
# Rare categories are pooled to this many rows before the test.
LEAST_IN_CELL = 10
LEAST_SHARE, LISTED, COMPARED_TERMS = 1e-4, 10, 300
# The rows that each side's counts are worth.
Sizes = tuple[float, float]


class Difference(NamedTuple):
    # The figure that has a limit, and its name among the figures.
    measure: str
    p_value: float
    figures: dict[str, Any]


def of_numbers(baseline: Histogram, source: Histogram, sizes: Sizes) -> Difference:
    values, *counts = aligned(baseline, source)
    # Squares of the largest floats would overflow.
    values = values / (np.abs(values).max() or 1)
    old, new = (own / own.sum() for own in counts)
    means = old @ values, new @ values
    spreads = [
        math.sqrt(own @ (values - mean) ** 2) * (np.count_nonzero(own) > 1)
        for own, mean in zip((old, new), means, strict=True)
    ]
    gaps = np.abs(np.cumsum(old) - np.cumsum(new))
    distance, ks = float(gaps[:-1] @ np.diff(values)), float(gaps.max())
    # A constant has no spread to measure by.
    scale = spreads[0] or spreads[1] or distance or 1
    by_shape = special.kolmogorov(ks * math.sqrt(sizes[0] * sizes[1] / sum(sizes)))
    by_means = _welch(means[1] - means[0], spreads, sizes)
    p_value = min(by_means / MEANS_SHARE, by_shape / (1 - MEANS_SHARE), 1)
    figures = {"wasserstein": float(distance / scale), "ks": ks, "psi": _psi(old, new)}
    # One huge value makes a spread by which nothing else is far.
    return Difference(max("wasserstein", "ks", key=figures.__getitem__), float(p_value), figures)


def _welch(shift: float, spreads: Sequence[float], sizes: Sizes) -> float:
    if min(sizes) < LEAST_IN_CELL or not any(spreads):
        return 1
    errors = [spread**2 / (size - 1) for spread, size in zip(spreads, sizes, strict=True)]
    # The smaller side may be too small to show a long tail that both have.
    pooled = sum(s**2 * n for s, n in zip(spreads, sizes, strict=True)) / (sum(sizes) - 2)
    error = math.sqrt(max(sum(errors), pooled * (1 / sizes[0] + 1 / sizes[1])))
    return float(2 * special.stdtr(min(sizes) - 1, -abs(shift) / error)) if error else 1


def _psi(old: Array, new: Array) -> float:
    """Over the baseline's tenths."""
    tenths = np.minimum(((np.cumsum(old) - old) * 10 + 1e-9).astype(int), 9)
    before, after = (np.maximum(np.bincount(tenths, own), LEAST_SHARE) for own in (old, new))
    return float((after - before) @ np.log(after / before))


def of_categories(
    baseline: Mapping[str, float], source: Mapping[str, float], sizes: Sizes
) -> Difference:
    names = sorted({*baseline, *source})
    shares = np.array([[own.get(name, 0) for name in names] for own in (baseline, source)], float)
    shares /= shares.sum(axis=1, keepdims=True)
    counts = shares * np.array(sizes)[:, None]
    pooled = _pooled(counts)
    p_value = special.chdtrc(pooled.shape[1] - 1, _chi_square(pooled)) if pooled.shape[1] > 1 else 1
    new, gone = (
        [n for n in sorted(a, key=lambda n: (-a[n], n)) if n not in b]
        for a, b in ((source, baseline), (baseline, source))
    )
    figures = {"jensen_shannon": _jensen_shannon(*shares), "chi_square": _chi_square(counts)}
    figures |= {"new_values": len(new), "vanished_values": len(gone)}
    return Difference(
        "jensen_shannon", float(p_value), figures | {"new": new[:LISTED], "vanished": gone[:LISTED]}
    )


def _pooled(counts: Array) -> Array:
    """The test's chances only hold where the smaller side expects five rows in each cell."""
    least = LEAST_IN_CELL / 2 * counts.sum() / counts.sum(axis=1).min()
    cells, held = [], np.zeros(2)
    for column in counts.T[np.argsort(counts.sum(axis=0), kind="stable")]:
        held = held + column
        if held.sum() >= least:
            cells.append(held)
            held = np.zeros(2)
    return np.array([*cells[:-1], cells[-1] + held] if cells else [held]).T


def _chi_square(counts: Array) -> float:
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    return float(((counts - expected) ** 2 / np.maximum(expected, 1e-300)).sum())


def _jensen_shannon(old: Array, new: Array) -> float:
    """The distance, in bits: from 0 to 1."""
    middle = (old + new) / 2
    nats = (special.rel_entr(old, middle).sum() + special.rel_entr(new, middle).sum()) / 2
    return math.sqrt(max(nats, 0) / math.log(2))


def of_shares(old: float, new: float, sizes: Sizes) -> Difference:
    figures = {"change": abs(new - old), "baseline_share": old, "share": new}
    return Difference(
        "change", float(_share_chances(np.array([old]), np.array([new]), sizes)[0]), figures
    )


def _share_chances(old: Array, new: Array, sizes: Sizes) -> Array:
    """Whether the smaller side has its part of the rows that have the trait, or of those that lack
    it. By the binomial's tails, which unlike the normal's hold for a rare one."""
    part, rarer = min(sizes) / sum(sizes), (old * sizes[0] + new * sizes[1]) <= sum(sizes) / 2
    counts = [
        np.where(rarer, own, 1 - own) * size for own, size in zip((old, new), sizes, strict=True)
    ]
    own, other = counts if sizes[0] <= sizes[1] else counts[::-1]
    above = np.where(own > 0, special.betainc(np.maximum(own, 1e-9), other + 1, part), 1)
    below = np.where(other > 0, special.betainc(np.maximum(other, 1e-9), own + 1, 1 - part), 1)
    chances: Array = np.minimum(2 * np.minimum(above, below), 1)
    return chances


def of_terms(
    baseline: Mapping[str, float], source: Mapping[str, float], sizes: Sizes
) -> Difference:
    """Each side has the share of its rows that hold each term."""
    ranked = sorted(
        {*baseline, *source},
        key=lambda t: (-baseline.get(t, 0) * sizes[0] - source.get(t, 0) * sizes[1], t),
    )
    names = list(
        dict.fromkeys(
            ranked[:COMPARED_TERMS] + sorted(source, key=lambda t: (-source[t], t))[:LISTED]
        )
    )
    old, new = (np.array([own.get(name, 0.0) for name in names]) for own in (baseline, source))
    order = np.argsort(-np.abs(new - old), kind="stable")[:LISTED]
    figures = {
        "change": float(np.abs(new - old).max()),
        "jensen_shannon": _jensen_shannon(old / old.sum(), new / new.sum())
        if old.any() and new.any()
        else 1.0,
        "moved": {names[at]: [round(old[at].item(), 4), round(new[at].item(), 4)] for at in order},
    }
    return Difference(
        "change", min(float(_share_chances(old, new, sizes).min()) * len(ranked), 1), figures
    )
