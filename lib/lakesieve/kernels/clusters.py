"""The clusters that similarity joins in each group of candidates, chains included."""

from typing import Any

import numpy as np

from lakesieve.kernels.components import root
from lakesieve.kernels.jit import Array, kernel
from lakesieve.kernels.set_index import (
    MAP_WORDS,
    MAX_COMPARISONS,
    Sets,
    draw_map,
    empty_index,
    insert,
    may_match,
    numbered,
    prefix_of,
    similarity,
)
from lakesieve.kernels.shingles import PARTS, PROMPT


def clusters(
    sets: Sets, order: Array, starts: Array, threshold: float, leeway: Array
) -> tuple[Array, Array]:
    """For each row, a row that stands for its cluster, and whether the search was given up.
    Group g is the rows `order[starts[g]:starts[g + 1]]`."""
    leaders, gave_up = np.arange(len(leeway)), np.zeros(len(leeway), bool)
    _cluster_groups(*sets, order, starts, threshold, leeway, leaders, gave_up)
    return leaders, gave_up


@kernel
def _cluster_groups(
    shingles: Array,
    bounds: Array,
    order: Array,
    starts: Array,
    threshold: float,
    leeway: Array,
    leaders: Array,
    gave_up: Array,
) -> None:
    for group in range(len(starts) - 1):
        rows = order[starts[group] : starts[group + 1]]
        members, edges, counts, part = numbered(shingles, bounds, rows)
        index, joined = (
            empty_index(len(counts), edges[-1], len(rows)),
            np.zeros(2 * len(counts), np.int32),
        )
        maps, parents = np.zeros((len(rows), MAP_WORDS + 1), np.uint64), np.arange(len(rows))
        marks, seen = np.full(len(counts), -1, np.int32), np.full(len(rows), -1, np.int32)
        for at in range(len(rows)):
            row = rows[at]
            own = members[edges[at * PARTS + part] : edges[at * PARTS + part + 1]]
            most = leeway[row] if part == PROMPT else len(own)
            prefix, short = prefix_of(own, counts, threshold, most)
            draw_map(own, maps[at])
            for member in members[edges[at * PARTS] : edges[(at + 1) * PARTS]]:
                marks[member] = at
            state = (members, edges, marks, seen, maps, parents, joined)
            gave_up[row] = not _join(index, prefix, short, at, state, threshold, leeway[row])
            insert(index, prefix, short, at, counts)
        for at in range(len(rows)):
            leaders[rows[at]] = rows[root(parents, at)]


@kernel
def _join(
    index: tuple[Array, Array, Array],
    prefix: Array,
    short: int,
    row: int,
    state: tuple[Array, Array, Array, Array, Array, Array, Array],
    threshold: float,
    leeway: int,
) -> bool:
    """`joined` says how many rows at the start of each list are in one cluster. A row of that
    cluster skips them, so a flood of near copies takes linear time."""
    lists, store, _ = index
    members, edges, marks, seen, maps, parents, joined = state
    budget = MAX_COMPARISONS
    for at in range(len(prefix)):
        for number in range(2 * prefix[at], 2 * prefix[at] + (2 if at < short else 1)):
            start, length, place = lists[number, 0], lists[number, 1], 0
            while place < length:
                other: Any = np.int64(store[start + place])
                if seen[other] != row and root(parents, other) != root(parents, row):
                    seen[other], budget = row, budget - 1
                    if may_match(maps, row, other, threshold):
                        if similarity(members, edges, marks, row, other, leeway) >= threshold:
                            parents[root(parents, row)] = root(parents, other)
                        else:
                            budget -= 19
                    if budget <= 0:
                        return False
                head = root(parents, np.int64(store[start]))
                if place == joined[number] and root(parents, other) == head:
                    joined[number] += 1
                place = max(place + 1, joined[number] if root(parents, row) == head else 0)
    return True
