"""The step of Dawid and Skene's method that weighs each item's votes."""

import numpy as np

from lakesieve.kernels.jit import Array, kernel


@kernel
def reweighed(
    starts: Array, people: Array, labels: Array, counts: Array, shares: Array, truths: Array
) -> float:
    """Updates `truths`, as [item, true label], and returns their mean change. `counts` are as
    [annotator, vote, true label].

    An item's own votes are taken out of the counts first, or each would vouch for itself.
    """
    totals, chances, moved = counts.sum(axis=1), np.empty(len(shares)), 0.0
    for item in range(len(truths)):
        chances[:] = shares
        for vote in range(starts[item], starts[item + 1]):
            who, total = people[vote], 0.0
            for label in range(len(chances)):
                own = truths[item, label]
                chances[label] *= (counts[who, labels[vote], label] - own) / (
                    totals[who, label] - own
                )
                total += chances[label]
            for label in range(len(chances)):
                chances[label] /= total
        for label in range(len(chances)):
            moved += abs(chances[label] - truths[item, label])
            truths[item, label] = chances[label]
    return moved / len(truths)
