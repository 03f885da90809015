"""For each row of a group of candidates, the first kept row that it matches.

Rows are taken in order, and each is compared only with earlier rows that were kept, so a match
is never a chain.
"""

from typing import NamedTuple

import numpy as np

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

NO_MATCH, GAVE_UP = -1, -2


class Rules(NamedTuple):
    threshold: float
    # Whether a row that found a match can itself be matched by later rows.
    keep_matched: bool
    # For each row: is it kept whatever it matches, and how many prompt shingles may it not share?
    pinned: Array
    leeway: Array


class Matches(NamedTuple):
    rows: Array
    scores: Array


def first_matches(sets: Sets, order: Array, starts: Array, rules: Rules) -> Matches:
    """For each row, the first kept row of its group that it matches in every part, and the
    lowest of the parts' similarities. Group g is the rows `order[starts[g]:starts[g + 1]]`."""
    matches = np.full(len(rules.pinned), NO_MATCH, np.int64)
    scores = np.zeros(len(rules.pinned))
    _match_groups(sets.members, sets.bounds, order, starts, *rules, matches, scores)
    return Matches(matches, scores)


@kernel
def _match_groups(
    shingles: Array,
    bounds: Array,
    order: Array,
    starts: Array,
    threshold: float,
    keep_matched: bool,
    pinned: Array,
    leeway: Array,
    matches: Array,
    scores: Array,
) -> None:
    for group in range(len(starts) - 1):
        rows = order[starts[group] : starts[group + 1]]
        if len(rows) < 2:
            continue
        members, edges, counts, part = numbered(shingles, bounds, rows)
        index = empty_index(len(counts), edges[-1], len(rows))
        maps = np.zeros((len(rows), MAP_WORDS + 1), np.uint64)
        marks, seen = np.full(len(counts), -1, np.int32), np.full(len(rows), -1, np.int32)
        for at in range(len(rows)):
            row = rows[at]
            own = members[edges[at * PARTS + part] : edges[at * PARTS + part + 1]]
            most = leeway[row] if part == PROMPT else len(own)
            prefix, short = prefix_of(own, counts, threshold, most)
            draw_map(own, maps[at])
            match, score = NO_MATCH, 0.0
            if not pinned[row]:
                for member in members[edges[at * PARTS] : edges[(at + 1) * PARTS]]:
                    marks[member] = at
                state = (members, edges, marks, seen, maps)
                match, score = _search(index, prefix, short, at, state, threshold, leeway[row])
            matches[row], scores[row] = (rows[match] if match >= 0 else match), score
            if match < 0 or keep_matched:
                insert(index, prefix, short, at, counts)


@kernel
def _search(
    index: tuple[Array, Array, Array],
    prefix: Array,
    short: int,
    row: int,
    state: tuple[Array, Array, Array, Array, Array],
    threshold: float,
    leeway: int,
) -> tuple[int, float]:
    lists, store, _ = index
    members, edges, marks, seen, maps = state
    best, score, budget = row, 0.0, MAX_COMPARISONS
    for at in range(len(prefix)):
        for tier in range(2 if at < short else 1):
            start, length = lists[2 * prefix[at] + tier, 0], lists[2 * prefix[at] + tier, 1]
            for place in range(start, start + length):
                other = store[place]
                if other >= best:
                    break
                if seen[other] == row:
                    continue
                seen[other] = row
                budget -= 1
                if may_match(maps, row, other, threshold):
                    found = similarity(members, edges, marks, row, other, leeway)
                    if found >= threshold:
                        best, score = other, found
                    # A full comparison costs about as much as twenty maps.
                    budget -= 19
                if budget <= 0:
                    return (best if best < row else GAVE_UP), score
    return (best if best < row else NO_MATCH), score
