"""How far one set of vectors lies from another, and the affine map that brings it back."""

import io
from typing import NamedTuple

import numpy as np

from lakesieve.kernels.jit import Array

DIRECTIONS, PERMUTATIONS = 128, 199


class Distance(NamedTuple):
    # The sliced Wasserstein distance in standard deviations, and its mean under permutations.
    sliced: float
    by_chance: float
    p_value: float

    @property
    def excess(self) -> float:
        return max(self.sliced - self.by_chance, 0.0)


def distance(one: Array, other: Array) -> Distance:
    rng = np.random.default_rng(0)
    projected = rng.standard_normal((DIRECTIONS, one.shape[1])) @ np.concatenate([one, other]).T
    order = np.argsort(projected, axis=1)
    gaps = np.diff(np.take_along_axis(projected, order, 1), axis=1).astype(np.float32)
    spread = projected.std(axis=1).mean() or 1.0
    masses = np.repeat([1 / len(one), -1 / len(other)], [len(one), len(other)]).astype(np.float32)

    def sliced(own: Array) -> float:
        """In each direction, the area between the two distribution functions."""
        return float(
            (np.abs(np.cumsum(own[order], axis=1)[:, :-1]) * gaps).sum(axis=1).mean() / spread
        )

    seen, chance = (
        sliced(masses),
        np.array([sliced(rng.permutation(masses)) for _ in range(PERMUTATIONS)]),
    )
    p_value = (1 + (chance >= seen).sum()) / (PERMUTATIONS + 1)
    return Distance(round(seen, 4), round(float(chance.mean()), 4), float(p_value))


class Adapter(NamedTuple):
    """`vectors @ matrix + offset`."""

    matrix: Array
    offset: Array

    @classmethod
    def fitted(cls, new: Array, baseline: Array) -> "Adapter":
        """The optimal transport between two normal distributions with these moments."""
        ours, theirs = _covariance(new), _covariance(baseline)
        root, inverse = _power(ours, 0.5), _power(ours, -0.5)
        matrix = inverse @ _power(root @ theirs @ root, 0.5) @ inverse
        return cls(matrix, baseline.mean(axis=0) - new.mean(axis=0) @ matrix)

    def apply(self, vectors: Array) -> Array:
        return vectors @ self.matrix + self.offset  # type: ignore[no-any-return]

    def saved(self) -> bytes:
        np.savez(
            file := io.BytesIO(),
            matrix=self.matrix.astype(np.float32),
            offset=self.offset.astype(np.float32),
        )
        return file.getvalue()


def _covariance(vectors: Array) -> Array:
    """Drawn towards a sphere, the more the fewer rows there are for each dimension."""
    own, (rows, width) = np.atleast_2d(np.cov(vectors.T, dtype=np.float64)), vectors.shape
    share = width / (width + 4 * rows)
    return (1 - share) * own + (share * np.trace(own) / width + 1e-12) * np.eye(width)  # type: ignore[no-any-return]


def _power(symmetric: Array, exponent: float) -> Array:
    values, axes = np.linalg.eigh(symmetric)
    return (axes * np.maximum(values, 1e-24) ** exponent) @ axes.T  # type: ignore[no-any-return]


def left_after_adapting(new: Array, baseline: Array) -> Distance:
    """On the half of the rows that the adapter was not fitted to."""
    return distance(Adapter.fitted(new[::2], baseline[::2]).apply(new[1::2]), baseline[1::2])
