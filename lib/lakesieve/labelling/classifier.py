"""A classifier that scores each row with weights that were learnt without it."""

import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from lakesieve.kernels.jit import Array
from lakesieve.kernels.softmax import descend
from lakesieve.labelling import nearby
from lakesieve.labelling.features import Vocabulary, counted
from lakesieve.labelling.nearby import Space
from lakesieve.labelling.noise import Noise

FOLDS = 5
PASSES = 4
# Vectors learn a common confusion as readily as the truth, and take longer to unlearn it.
ROUNDS_WITH_VECTORS = 3
NOTHING = np.empty(0, np.float32)
# The share of labels that the first round takes to be wrong.
ASSUMED_NOISE = 0.25
WEIGHTS_IN_FOLD = 8_000_000


class Classifier(NamedTuple):
    """Flat arrays, so that workers can map them."""

    features: Array
    rarities: Array
    # As [fold, feature, class].
    weights: Array
    # Empty without vectors: their `Space`, and the sample's points and likely classes.
    mean: Array = NOTHING
    axes: Array = NOTHING
    points: Array = NOTHING
    truths: Array = NOTHING

    def scores(self, texts: pa.Array, folds: Array, embedded: Array | None) -> Array:
        points = None if embedded is None else Space(self.mean, self.axes).placed(embedded)
        vectors = _joined(Vocabulary(self.features, self.rarities).vectors(counted(texts)), points)
        scores = _scores(vectors, folds, self.weights.reshape(FOLDS, vectors.shape[1], -1))
        if points is not None:
            sample = self.points.reshape(-1, points.shape[1])
            scores += nearby.votes(points, sample, self.truths.reshape(len(sample), -1))
        return scores


def trained(
    texts: pa.Array, folds: Array, given: Array, classes: int, embedded: Array | None
) -> tuple[Classifier, Array]:
    """With its scores for these rows. It learns again from the labels as it would mend them."""
    counts, space = counted(texts), None if embedded is None else Space.of(embedded)
    vocabulary = Vocabulary.of(counts, WEIGHTS_IN_FOLD // classes)
    points = space.placed(embedded) if space and embedded is not None else None
    vectors, is_given = (
        _joined(vocabulary.vectors(counts), points),
        np.eye(classes, dtype=bool)[given],
    )
    likely = np.where(is_given, 1 - ASSUMED_NOISE, ASSUMED_NOISE / (classes - 1))
    scores = _scores(vectors, folds, _learnt(vectors, folds, likely.astype(np.float32), True))
    for _ in range(ROUNDS_WITH_VECTORS if space else 1):
        weights = _learnt(vectors, folds, Noise.of(scores, given).truths(scores, given), False)
        scores = _scores(vectors, folds, weights)
    if not space or points is None:
        return Classifier(*vocabulary, weights), scores
    truths = Noise.of(scores, given).truths(scores, given)
    model = Classifier(*vocabulary, weights, *space, points, truths)
    return model, scores + nearby.votes(points, points, truths)


def _joined(words: Any, points: Array | None) -> Any:
    if points is None:
        return words
    return sparse.hstack([words, sparse.csr_array(points * nearby.FEATURE_WEIGHT)], format="csr")


def _learnt(vectors: Any, folds: Array, targets: Array, doubts: bool) -> Array:
    weights = np.zeros((FOLDS, vectors.shape[1], targets.shape[1]), np.float32)
    rows = vectors.indptr.astype(np.int64), vectors.indices.astype(np.int32), vectors.data
    # Short steps keep a small table from being learnt by heart.
    rate = min(len(folds) ** 0.5 / 35, 3.0)

    def learn(fold: int) -> None:
        rng, others = np.random.default_rng(0), np.flatnonzero(folds != fold)
        order = np.concatenate([rng.permutation(others) for _ in range(PASSES)])
        descend(rows, targets, doubts, order, rate, weights[fold])

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        [*pool.map(learn, range(FOLDS))]
    return weights


def _scores(vectors: Any, folds: Array, weights: Array) -> Array:
    scores = np.zeros((len(folds), weights.shape[2]), np.float32)
    for fold, own in enumerate(weights):
        scores[folds == fold] = vectors[folds == fold] @ own
    return scores
