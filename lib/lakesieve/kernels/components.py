"""Connected components of a graph that fits in memory."""

from typing import Any

import numpy as np
import pyarrow as pa

from lakesieve.kernels.buffers import as_numpy
from lakesieve.kernels.jit import Array, kernel


def components(left: Array, right: Array) -> tuple[Array, Array]:
    """Every node of the edges, and the least node that it is connected to."""
    encoded = pa.array(np.concatenate([left, right])).dictionary_encode()
    nodes, ends = as_numpy(encoded.dictionary), as_numpy(encoded.indices)
    return nodes, nodes[_roots(ends[: len(left)], ends[len(left) :], nodes)]


@kernel
def _roots(left: Array, right: Array, nodes: Array) -> Array:
    parents = np.arange(len(nodes))
    for edge in range(len(left)):
        one, other = root(parents, np.int64(left[edge])), root(parents, np.int64(right[edge]))
        if nodes[one] < nodes[other]:
            parents[other] = one
        else:
            parents[one] = other
    for node in range(len(nodes)):
        parents[node] = root(parents, np.int64(node))
    return parents


@kernel
def root(parents: Array, node: Any) -> Any:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node
