"""What a report shows of a profile."""

from collections.abc import Mapping

import numpy as np

from lakesieve.kernels.jit import Array
from lakesieve.profiles.histograms import Histogram, aligned
from lakesieve.profiles.profile import Rows, Text
from lakesieve.records.layouts import folded
from lakesieve.stages.checks import Score

BARS, CHARTED_COLUMNS = 8, 6
PERCENTILES = {"min": 0, "p50": 0.5, "p90": 0.9, "p99": 0.99, "max": 1}
Counts = dict[str, float]


def charts_of(rows: Rows, identifiers: frozenset[str]) -> dict[str, Counts]:
    text, found = rows.text, {}
    if text.weight:
        sampled = ", from a sample" * (text.weight != text.squared_weight)
        for title, counts in {
            "length, in characters": by_size(*_bins(text.lengths)),
            "language": _commonest(text.languages),
            "kind of text": _commonest(text.kinds),
        }.items():
            scale = rows.count / text.weight
            found[f"Rows by {title}{sampled}"] = {name: n * scale for name, n in counts.items()}
    columns, hidden = {}, {"id", *map(folded, identifiers)}
    for column in (own for name, own in sorted(rows.columns.items()) if name not in hidden):
        if 1 < len(values := column.categories.values) <= min(column.present / 2, 3 * BARS):
            columns[f"Rows by {column.name}"] = _commonest(values)
        elif column.sort == "number" and column.numbers.size > 1:
            columns[f"Rows by {column.name}"] = _by_range(column.numbers)
    return found | dict([*columns.items()][:CHARTED_COLUMNS])


def diversity(text: Text) -> dict[str, Score]:
    """Of the terms of one row, the share that another row does not have."""
    if text.size < 2 or not text.terms:
        return {}
    rows = np.sort([*text.terms.values()]) * text.size / text.weight
    shared = float((rows * (rows - 1)).sum() / (text.size - 1) / rows.sum())
    return {
        "diversity": Score(
            1 - shared, "The share of a row's words that another row, picked at random, lacks."
        )
    }


def by_size(sizes: Array, counts: Array) -> Counts:
    """Each range is twice the one before."""
    powers = np.log2(np.maximum(sizes, 1)).astype(int)
    totals = np.bincount(powers, counts)
    ranges = (
        (f"{2**n * bool(n):,}–{2 ** (n + 1) - 1:,}", n) for n in range(powers.min(), len(totals))
    )
    return {name: float(totals[n]) for name, n in ranges}


def statistics(rows_by_length: dict[int, int]) -> dict[str, float]:
    if not rows_by_length:
        return {}
    lengths, rows = np.array(sorted(rows_by_length.items())).T
    total, below = int(lengths @ rows), np.cumsum(rows)
    at = {key: np.searchsorted(below, share * below[-1]) for key, share in PERCENTILES.items()}
    return {
        "total": total,
        "mean": total / int(below[-1]),
        **{key: int(lengths[place]) for key, place in at.items()},
    }


def _bins(histogram: Histogram) -> tuple[Array, Array]:
    middles, counts, _ = aligned(histogram, Histogram())
    # The middle of zero's bin is not quite zero.
    return middles * (np.abs(middles) > 1e-300), counts


def _by_range(histogram: Histogram) -> Counts:
    """In ranges of equal width, or by value if there are few."""
    values, counts = _bins(histogram)
    if len(values) <= BARS:
        return {f"{v:,.6g}": n for v, n in zip(values.tolist(), counts.tolist(), strict=True)}
    edges = (values[0] / 2 + np.linspace(0, 1, BARS + 1) * (values[-1] / 2 - values[0] / 2)) * 2
    totals = np.bincount(np.searchsorted(edges[1:-1], values, "right"), counts, BARS)
    digits = next((n for n in range(3, 17) if len({f"{e:.{n}g}" for e in edges}) > BARS), 17)
    spelt = (
        np.format_float_positional(e, digits, fractional=False, trim="-")
        if 1e-4 < abs(e) < 1e15
        else f"{e:.{digits}g}"
        for e in edges
    )
    return {f"from {edge}": total for edge, total in zip(spelt, totals.tolist(), strict=False)}


def _commonest(counts: Mapping[str, float]) -> Counts:
    ordered = sorted(counts.items(), key=lambda own: (-own[1], own[0]))
    rest = sum(count for _, count in ordered[BARS:])
    return dict(ordered[:BARS]) | ({"(all others)": rest} if rest else {})
