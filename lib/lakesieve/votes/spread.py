"""How divided the votes are, by item and over time."""

from typing import Any

import numpy as np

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


def windows(votes: Ballots, bits: Array, unit: str | None) -> list[dict[str, Any]]:
    """In UTC. By default, of the shortest unit that gives a readable number of them. An item's
    `bits`, unless NaN, count in the window of its last vote."""
    timed = votes.times != NO_TIME
    times = votes.times[timed].astype("datetime64[us]")
    for name in [unit] if unit else UNITS:
        shift = MONDAY * (name == "week")
        starts, own = np.unique(
            (times + shift).astype(f"datetime64[{UNITS[name]}]"), return_inverse=True
        )
        if len(starts) <= MOST_WINDOWS:
            break
    last = np.full(len(bits), -1)
    np.maximum.at(last, votes.items[timed], own)
    counted = (last >= 0) & ~np.isnan(bits)
    items, totals = (np.bincount(last[counted], n, len(starts)) for n in (None, bits[counted]))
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
