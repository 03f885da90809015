"""What rows' vectors add to the classifier: more features, and their neighbours' votes."""

from typing import NamedTuple

import numpy as np

from lakesieve.kernels.jit import Array
from lakesieve.kernels.vectors import unit

AXES, NEIGHBOURS, ROWS_AT_ONCE = 256, 20, 500
# Beside TF-IDF's length of one; how fast a vote fades with distance; and beside the classifier.
FEATURE_WEIGHT, FADING, VOTE_WEIGHT = 0.7, 10.0, 0.5


class Space(NamedTuple):
    """The sample's main axes, half whitened, so that a topic which all rows share counts little."""

    mean: Array
    axes: Array

    @classmethod
    def of(cls, vectors: Array) -> "Space":
        centred = (vectors - (mean := vectors.mean(axis=0))).astype(np.float64)
        variances, axes = (
            own[..., ::-1][..., :AXES] for own in np.linalg.eigh(centred.T @ centred)
        )
        scales = np.maximum(variances, variances[0] * 1e-4 + 1e-12) ** -0.25
        return cls(mean, (axes * scales).astype(np.float32))

    def placed(self, vectors: Array) -> Array:
        return unit((vectors - self.mean) @ self.axes.reshape(len(self.mean), -1))


def votes(points: Array, sample: Array, truths: Array) -> Array:
    """Scores to add. A row's own copies have no vote."""
    found, count = [], min(NEIGHBOURS, len(sample) - 1)
    for start in range(0, len(points), ROWS_AT_ONCE):
        cosines = points[start : start + ROWS_AT_ONCE] @ sample.T
        cosines[cosines > 0.9999] = -1
        places = np.argpartition(-cosines, count, axis=1)[:, :count]
        weights = np.exp(FADING * np.take_along_axis(cosines, places, axis=1))
        shares = np.einsum("rn,rnc->rc", weights, truths[places]) / weights.sum(
            axis=1, keepdims=True
        )
        found.append(VOTE_WEIGHT * np.log(shares + 0.01))
    return np.concatenate(found)
