"""How often each true class gets each label, and so how likely a given label is to be wrong."""

from typing import NamedTuple

import numpy as np

from lakesieve.kernels.jit import Array

ROUNDS = 40
SHARPNESS = (0.3, 40.0)
# In rows: how far a class is taken to be as noisy as others, and its errors to be spread evenly.
LIKE_OTHERS, SPREAD = 30.0, 8.0
# Before any evidence: so many wrong labels in so many rows.
EXPECTED = (4, 30)
# The chance of being wrong from which a label is worth a look.
DOUBTFUL = 0.4


class Noise(NamedTuple):
    # As [true class, given label].
    matrix: Array
    # What calibrates the classifier's scores.
    sharpness: Array

    @classmethod
    def of(cls, scores: Array, given: Array) -> "Noise":
        """Starts from the confident joint, and then makes the given labels as likely as it can."""
        own = cls(_smoothed(confident_joint(softmax(scores), given)), np.ones(1, np.float32))
        for _ in range(ROUNDS):
            truths = own.truths(scores, given)
            own = cls(_smoothed(joint(truths, given)), _sharpened(own.sharpness, scores, truths))
        return own

    def truths(self, scores: Array, given: Array) -> Array:
        """Each row's chance of being of each class."""
        return softmax(self.sharpness * scores + np.log(self.matrix.T)[given])


def softmax(scores: Array) -> Array:
    powers = np.exp(scores - scores.max(axis=1, keepdims=True))
    shares: Array = powers / powers.sum(axis=1, keepdims=True)
    return shares


def joint(truths: Array, given: Array) -> Array:
    size = truths.shape[1]
    return np.array([np.bincount(given, column, size) for column in truths.T])


def confident_joint(chances: Array, given: Array) -> Array:
    """Of Northcutt, Jiang and Chuang (2021): a row counts for the likeliest of the classes for
    which the classifier is at least as sure of it as of that class's average row."""
    size, own = chances.shape[1], chances[np.arange(len(given)), given]
    bars = np.bincount(given, own, size) / np.bincount(given, minlength=size).clip(1)
    sure = chances * (chances >= bars - 1e-6)
    cells = (sure.argmax(axis=1) * size + given)[sure.any(axis=1)]
    return np.bincount(cells, minlength=size * size).reshape(size, size).astype(float)


def _smoothed(counts: Array) -> Array:
    size, rows = len(counts), counts.sum(axis=1)
    errors = counts * (1 - np.eye(size))
    wrong = errors.sum(axis=1)
    rates = (wrong + LIKE_OTHERS * (wrong.sum() + EXPECTED[0]) / (rows.sum() + EXPECTED[1])) / (
        rows + LIKE_OTHERS
    )
    shares = (errors + SPREAD / (size - 1)) / (wrong + SPREAD)[:, None]
    rates = rates.clip(1e-4, 0.45)[:, None]
    matrix: Array = np.where(np.eye(size, dtype=bool), 1 - rates, rates * shares)
    return matrix.astype(np.float32)


def _sharpened(sharpness: Array, scores: Array, truths: Array) -> Array:
    """One step of Newton's method."""
    chances = softmax(sharpness * scores)
    mean = (chances * scores).sum(axis=1)
    slope = (truths * scores).sum() - mean.sum()
    curve = (chances * (scores - mean[:, None]) ** 2).sum() + 1e-6
    stepped: Array = np.clip(
        sharpness + np.clip(slope / curve, -0.3 * sharpness, sharpness), *SHARPNESS
    )
    return stepped.astype(np.float32)


def doubts(truths: Array, given: Array) -> tuple[Array, Array]:
    """Each label's chance of being wrong, and the label to suggest: itself, if it is fine."""
    wrong, others = 1 - truths[np.arange(len(given)), given], truths.copy()
    others[np.arange(len(given)), given] = 0
    return wrong, np.where(wrong > DOUBTFUL, others.argmax(axis=1), given)
