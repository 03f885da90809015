"""How divided the votes are, by item and over time."""

from typing import Any

import numpy as np
from scipy import sparse

from lakesieve.kernels.jit import Array
from lakesieve.votes.ballots import NO_TIME, Ballots

# By the bits that each is under.
LEVELS = {"stable": 0.3, "mild": 0.7, "severe": np.inf}
ADVICE = {
    "stable": "Carry on, and spot-check.",
    "mild": "Go over the divided items with the annotators, and add them to the guide as examples.",
    "severe": "Pause, revise the labels' definitions, and have the divided items labelled again.",
}
UNITS = {"hour": "h", "day": "D", "week": "W", "month": "M", "year": "Y"}
MOST_WINDOWS = 60
# NumPy's weeks start on a Thursday.
MONDAY = np.timedelta64(3, "D")


def entropies(counts: Any) -> Array:
    """In bits, of each row."""
    rows = np.repeat(np.arange(counts.shape[0]), np.diff(counts.indptr))
    shares = counts.data / counts.sum(axis=1)[rows]
    return np.bincount(rows, shares * np.log2(1 / shares), counts.shape[0])


def levels(bits: Array) -> Array:
    return np.array([*LEVELS])[np.searchsorted([*LEVELS.values()], bits, "right")]


def level_of(bits: float) -> str:
    return str(levels(np.array(bits)))


def windows(votes: Ballots, unit: str | None) -> list[dict[str, Any]]:
    """In UTC. By default, of the shortest unit that gives a readable number of them."""
    timed = votes.times != NO_TIME
    times = votes.times[timed].astype("datetime64[us]")
    for name in [unit] if unit else UNITS:
        shift = MONDAY * (name == "week")
        starts, own = np.unique(
            (times + shift).astype(f"datetime64[{UNITS[name]}]"), return_inverse=True
        )
        if len(starts) <= MOST_WINDOWS:
            break
    groups, rows = np.unique(own * len(votes.item_names) + votes.items[timed], return_inverse=True)
    counts = sparse.csr_array(
        (np.ones(len(rows)), (rows, votes.labels[timed])), (len(groups), len(votes.label_names))
    )
    shared = counts.sum(axis=1) > 1
    places = groups[shared] // len(votes.item_names)
    items, totals = (np.bincount(places, n, len(starts)) for n in (None, entropies(counts)[shared]))
    return [
        {
            "start": str(start - shift if name == "week" else start),
            "end": int(((start + 1).astype("datetime64[us]") - shift).astype(np.int64)),
            "votes": int(cast),
            "entropy": float(total / count) if count else None,
            "drift": level_of(total / count) if count else None,
        }
        for start, cast, count, total in zip(starts, np.bincount(own), items, totals, strict=True)
    ]
