"""Exact Jaccard comparison of the rows of a group, without comparing every pair.

A prefix filter (Xiao, Wang, Lin and Yu, 2008) picks the rows to compare without losing any: two
sets that overlap enough must share one of their rarest few members.
"""

from typing import NamedTuple

import numpy as np

from lakesieve.kernels.jit import GOLDEN, Array, U, kernel, mix, table_size
from lakesieve.kernels.shingles import PARTS, PROMPT

# Past this many failed comparisons a row is given up and reported, which keeps the time linear.
MAX_COMPARISONS = 20_000
MAP_WORDS = 4


class Sets(NamedTuple):
    """Shingles of rows. Part p of row n is `members[bounds[n * PARTS + p]:][:its size]`."""

    members: Array
    bounds: Array


@kernel
def numbered(shingles: Array, bounds: Array, rows: Array) -> tuple[Array, Array, Array, int]:
    """The rows' sets as small distinct numbers, how many rows hold each number, and the part
    that tells the rows apart best. An empty part gets one member, so two of them are equal."""
    total = PARTS * len(rows)
    for row in rows:
        total += bounds[(row + 1) * PARTS] - bounds[row * PARTS]
    table = np.zeros(table_size(total), np.int32)
    mask = U(len(table) - 1)
    values, members = np.empty(total + PARTS, np.uint64), np.empty(total, np.int32)
    counts, holders = np.zeros(total + PARTS, np.int32), np.empty(total + PARTS, np.int32)
    edges, fresh = np.zeros(PARTS * len(rows) + 1, np.int64), np.zeros(PARTS)
    known, size = PARTS, 0
    for at in range(len(rows)):
        for part in range(PARTS):
            place, known_before, size_before = rows[at] * PARTS + part, known, size
            for value in shingles[bounds[place] : bounds[place + 1]]:
                slot = value & mask
                while table[slot] and values[table[slot]] != value:
                    slot = (slot + U(1)) & mask
                if table[slot] == 0:
                    table[slot], values[known], holders[known] = known, value, -1
                    known += 1
                member = table[slot]
                if holders[member] != at:
                    holders[member], members[size] = at, member
                    counts[member] += 1
                    size += 1
            if size == size_before:
                members[size] = part
                counts[part] += 1
                size += 1
            fresh[part] += (known - known_before) / (size - size_before)
            edges[at * PARTS + part + 1] = size
    best = 0
    for part in range(PARTS):
        best = part if fresh[part] > fresh[best] else best
    return members, edges, counts[:known], best


@kernel
def prefix_of(own: Array, counts: Array, threshold: float, most: int) -> tuple[Array, int]:
    """The rarest members, and how many of them to use when this is the smaller set of a pair."""
    slack = (1 - threshold) * len(own)
    long = min(int(slack + 1e-6), most, len(own) - 1) + 1
    short = min(int(slack / (1 + threshold) + 1e-6) + 1, long)
    keys = np.empty(len(own), np.int64)
    for at in range(len(own)):
        keys[at] = np.int64(counts[own[at]]) << 32 | own[at]
    _least_first(keys, long)
    _least_first(keys[:long], short)
    for at in range(long):
        keys[at] &= 0xFFFFFFFF
    return keys[:long], short


@kernel
def _least_first(keys: Array, count: int) -> None:
    """Quickselect in place; `np.partition` would add seconds to the first run's compilation."""
    low, high = 0, len(keys) - 1
    while low < count <= high:
        pick = low + np.int64(mix(U(high) * GOLDEN + U(low)) % U(high - low + 1))
        pivot, keys[pick], split = keys[pick], keys[high], low
        for at in range(low, high):
            key = keys[at]
            keys[at], keys[split] = keys[split], key
            split += key < pivot
        keys[high], keys[split] = keys[split], pivot
        low, high = (split + 1, high) if split < count else (low, split - 1)


@kernel
def draw_map(own: Array, bitmap: Array) -> None:
    """Flip one of 256 bits for each member: two sets differ at least as much as their maps."""
    for member in own:
        bit = U(member) * GOLDEN >> U(56)
        bitmap[bit >> U(6)] ^= U(1) << (bit & U(63))
    bitmap[MAP_WORDS] = len(own)


@kernel
def may_match(maps: Array, one: int, other: int, threshold: float) -> bool:
    differing = U(0)
    for word in range(MAP_WORDS):
        bits = maps[one, word] ^ maps[other, word]
        bits -= bits >> U(1) & U(0x5555555555555555)
        bits = (bits & U(0x3333333333333333)) + (bits >> U(2) & U(0x3333333333333333))
        bits = (bits + (bits >> U(4))) & U(0x0F0F0F0F0F0F0F0F)
        differing += bits * U(0x0101010101010101) >> U(56)
    both = maps[one, MAP_WORDS] + maps[other, MAP_WORDS]
    return bool(differing * (1 + threshold) <= (1 - threshold) * both + 1e-6)


@kernel
def empty_index(members: int, entries: int, rows: int) -> tuple[Array, Array, Array]:
    """Two lists of rows for each member: those with it in their short prefix, and the rest.

    `lists` holds each one's start, length and room in `store`, whose used length is `used[0]`.
    """
    lists = np.zeros((2 * members, 3), np.int32)
    return lists, np.empty(4 * entries + rows, np.int32), np.zeros(1, np.int64)


@kernel
def insert(
    index: tuple[Array, Array, Array], prefix: Array, short: int, row: int, counts: Array
) -> None:
    lists, store, used = index
    for at in range(len(prefix)):
        if counts[prefix[at]] == 1:
            continue
        entry = lists[2 * prefix[at] + (at >= short)]
        if entry[1] == entry[2]:
            for held in range(entry[1]):
                store[used[0] + held] = store[entry[0] + held]
            entry[0], entry[2] = used[0], max(2 * entry[2], 1)
            used[0] += entry[2]
        store[entry[0] + entry[1]] = row
        entry[1] += 1


@kernel
def similarity(
    members: Array, edges: Array, marks: Array, row: int, other: int, leeway: int
) -> float:
    lowest = 1.0
    for part in range(PARTS):
        start, end = edges[other * PARTS + part], edges[other * PARTS + part + 1]
        size, shared = edges[row * PARTS + part + 1] - edges[row * PARTS + part], 0
        for place in range(start, end):
            shared += marks[np.uint32(members[U(place)])] == row
        if part == PROMPT and max(size, end - start) - shared > leeway:
            return 0.0
        lowest = min(lowest, shared / (size + end - start - shared))
    return lowest
