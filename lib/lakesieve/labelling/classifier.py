"""A classifier that scores each row with weights that were learnt without it."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from lakesieve.kernels.jit import Array
from lakesieve.kernels.softmax import descend
from lakesieve.labelling.features import Vocabulary, counted
from lakesieve.labelling.noise import Noise

FOLDS = 5
# Passes over the rows and the first step's length. A short first round learns little of the noise,
# and the second learns from the labels as the first would mend them.
ROUNDS = ((3, 2.0), (4, 2.0))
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
    """With its scores for these rows."""
    counts = counted(texts)
    vocabulary = Vocabulary.of(counts, WEIGHTS_IN_FOLD // classes)
    vectors, targets = vocabulary.vectors(counts), np.eye(classes, dtype=np.float32)[given]
    for number, (passes, rate) in enumerate(ROUNDS, 1):
        weights = np.zeros((FOLDS, vectors.shape[1], classes), np.float32)
        learn = partial(_learn, vectors, targets, passes, rate)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            [*pool.map(learn, (folds != fold for fold in range(FOLDS)), weights)]
        scores = _scores(vectors, folds, weights)
        if number < len(ROUNDS):
            targets = Noise.of(scores, given).truths(scores, given)
    return Classifier(*vocabulary, weights), scores


def _learn(
    vectors: Any, targets: Array, passes: int, rate: float, chosen: Array, weights: Array
) -> None:
    rng, rows = np.random.default_rng(0), np.flatnonzero(chosen)
    order = np.concatenate([rng.permutation(rows) for _ in range(passes)])
    starts, features = vectors.indptr.astype(np.int64), vectors.indices.astype(np.int32, copy=False)
    descend(starts, features, vectors.data, targets, order, rate, weights)


def _scores(vectors: Any, folds: Array, weights: Array) -> Array:
    scores = np.zeros((len(folds), weights.shape[2]), np.float32)
    for fold, own in enumerate(weights):
        scores[folds == fold] = vectors[folds == fold] @ own
    return scores
