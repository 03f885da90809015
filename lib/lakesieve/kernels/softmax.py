"""Multinomial logistic regression on sparse rows."""

import numpy as np

from lakesieve.kernels.jit import Array, kernel


@kernel
def descend(
    rows: tuple[Array, Array, Array],
    targets: Array,
    doubts: bool,
    order: Array,
    rate: float,
    weights: Array,
) -> None:
    """A step of gradient descent for each row in `order`, ever shorter. `targets` are each row's
    shares of the classes. If it `doubts` them, they are weighed by what it would predict, so that a
    row which contradicts the rest teaches little."""
    starts, features, values = rows
    chances, errors = np.empty((2, weights.shape[1]), np.float32)
    for step in range(len(order)):
        row = order[step]
        chances[:] = 0
        for at in range(starts[row], starts[row + 1]):
            feature, value = features[at], values[at]
            for label in range(len(chances)):
                chances[label] += value * weights[feature, label]
        top, length = chances.max(), np.float32(rate * (1 - step / len(order)))
        for label in range(len(chances)):
            chances[label] = np.exp(chances[label] - top)
            errors[label] = targets[row, label] * (chances[label] if doubts else 1)
        wanted, predicted = errors.sum(), chances.sum()
        for label in range(len(chances)):
            errors[label] = length * (errors[label] / wanted - chances[label] / predicted)
        for at in range(starts[row], starts[row + 1]):
            feature, value = features[at], values[at]
            for label in range(len(errors)):
                weights[feature, label] += value * errors[label]
