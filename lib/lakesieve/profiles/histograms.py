"""The distribution of a column of numbers, in a bounded number of bins.

A bin is the numbers whose floats share their leading bits, so bins are narrow both near zero and
where values crowd far from it. The bits that are dropped depend only on the values, never on the
order in which parts merge.
"""

import msgspec
import numpy as np

from lakesieve.kernels.jit import Array, U

MOST_BINS = 4096
SIGN = U(1 << 63)


class Histogram(msgspec.Struct, frozen=True):
    """Of finite numbers. With no bits dropped, it is exact."""

    dropped: int = 0
    keys: bytes = b""
    counts: bytes = b""

    @classmethod
    def of(cls, values: Array, counts: Array | None = None) -> "Histogram":
        # Adding zero turns -0.0 into 0.0.
        bits = (values.astype(np.float64) + 0.0).view(np.uint64)
        keys = np.where(bits & SIGN, ~bits, bits | SIGN)
        if counts is None:
            keys, counts = np.unique(keys, return_counts=True)
        else:
            keys, counts = _summed(keys, counts)
        return _binned(keys, counts, 0)

    def bins(self, dropped: int) -> tuple[Array, Array]:
        """With at least as many bits dropped as now. Keys may repeat."""
        keys = np.frombuffer(self.keys, np.uint64) >> U(dropped - self.dropped)
        return keys, np.frombuffer(self.counts, np.int64)

    @property
    def size(self) -> int:
        return int(np.frombuffer(self.counts, np.int64).sum())

    def __add__(self, other: "Histogram") -> "Histogram":
        dropped = max(self.dropped, other.dropped)
        keys, counts = map(
            np.concatenate, zip(self.bins(dropped), other.bins(dropped), strict=True)
        )
        return _binned(*_summed(keys, counts), dropped)


def aligned(one: Histogram, other: Histogram) -> tuple[Array, Array, Array]:
    """The middle of each bin that either has, in order, and the two counts in it."""
    dropped = max(one.dropped, other.dropped)
    sides = one.bins(dropped), other.bins(dropped)
    keys = np.unique(np.concatenate([own for own, _ in sides]))
    first, second = (np.bincount(np.searchsorted(keys, own), n, len(keys)) for own, n in sides)
    middles = keys << U(dropped) | U((1 << dropped) // 2)
    return np.where(middles & SIGN, middles & ~SIGN, ~middles).view(np.float64), first, second


def _summed(keys: Array, counts: Array) -> tuple[Array, Array]:
    distinct, places = np.unique(keys, return_inverse=True)
    return distinct, np.bincount(places, counts, len(distinct)).astype(np.int64)


def _binned(keys: Array, counts: Array, dropped: int) -> Histogram:
    if len(keys) > MOST_BINS:
        # Two neighbours merge once the highest bit in which they differ is dropped.
        differences = keys[1:] ^ keys[:-1]
        more = int(np.partition(differences, -MOST_BINS)[-MOST_BINS]).bit_length()
        starts = np.concatenate([[0], np.flatnonzero(differences >> U(more)) + 1])
        keys, counts, dropped = (
            keys[starts] >> U(more),
            np.add.reduceat(counts, starts),
            dropped + more,
        )
    return Histogram(dropped, keys.tobytes(), counts.astype(np.int64).tobytes())
