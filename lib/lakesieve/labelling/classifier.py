"""A classifier that scores each row with weights that were learnt without it."""

import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from lakesieve.kernels.jit import Array
from lakesieve.kernels.softmax import descend
from lakesieve.labelling.features import Vocabulary, counted
from lakesieve.labelling.noise import Noise

FOLDS = 5
PASSES = 4
# The share of labels that the first round takes to be wrong.
ASSUMED_NOISE = 0.25
WEIGHTS_IN_FOLD = 8_000_000


class Classifier(NamedTuple):
    """Flat arrays, so that workers can map them."""

    features: Array
    rarities: Array
    # As [fold, feature, class].
    weights: Array

    def scores(self, texts: pa.Array, folds: Array) -> Array:
        vectors = Vocabulary(self.features, self.rarities).vectors(counted(texts))
        return _scores(vectors, folds, self.weights.reshape(FOLDS, vectors.shape[1], -1))


def trained(texts: pa.Array, folds: Array, given: Array, classes: int) -> tuple[Classifier, Array]:
    """With its scores for these rows. It learns again from the labels as it would mend them."""
    counts = counted(texts)
    vocabulary = Vocabulary.of(counts, WEIGHTS_IN_FOLD // classes)
    vectors, is_given = vocabulary.vectors(counts), np.eye(classes, dtype=bool)[given]
    likely = np.where(is_given, 1 - ASSUMED_NOISE, ASSUMED_NOISE / (classes - 1))
    first = _scores(vectors, folds, _learnt(vectors, folds, likely.astype(np.float32), True))
    weights = _learnt(vectors, folds, Noise.of(first, given).truths(first, given), False)
    return Classifier(*vocabulary, weights), _scores(vectors, folds, weights)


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
