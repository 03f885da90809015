"""Multinomial logistic regression on sparse rows."""

import numpy as np

from lakesieve.kernels.jit import Array, kernel


@kernel
def descend(
    starts: Array,
    features: Array,
    values: Array,
    targets: Array,
    order: Array,
    rate: float,
    weights: Array,
) -> None:
    """One step of gradient descent for each row in `order`, ever shorter. `targets` has each row's
    share of each class, which may add up to less than one."""
    errors = np.empty(weights.shape[1], np.float32)
    for step in range(len(order)):
        row = order[step]
        errors[:] = 0
        for at in range(starts[row], starts[row + 1]):
            own, value = weights[features[at]], values[at]
            for label in range(len(errors)):
                errors[label] += value * own[label]
        top, total, length = errors.max(), np.float32(0), np.float32(rate * (1 - step / len(order)))
        for label in range(len(errors)):
            errors[label] = np.exp(errors[label] - top)
            total += errors[label]
        share = targets[row].sum() / total
        for label in range(len(errors)):
            errors[label] = length * (targets[row, label] - share * errors[label])
        for at in range(starts[row], starts[row + 1]):
            own, value = weights[features[at]], values[at]
            for label in range(len(errors)):
                own[label] += value * errors[label]
