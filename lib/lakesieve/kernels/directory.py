"""Sorted keys with a bitmap in front, so that a key which is absent costs one look."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from lakesieve.kernels.jit import Array, U, kernel

BITS_A_KEY = 32
KEYS_IN_RANGE = 1 << 21


class Entries(NamedTuple):
    """Each key leads to an item, and casts votes for it."""

    keys: Array
    items: Array
    votes: Array

    def ordered(self) -> "Entries":
        order = np.argsort(self.keys, kind="stable")
        return Entries(*(values[order] for values in self))


class Directory(NamedTuple):
    keys: Array
    items: Array
    votes: Array
    present: Array


def merged(parts: Sequence[Entries], firsts: Sequence[int]) -> Iterator[Directory]:
    """The directory of sorted parts, in pieces that go end to end, so that it is never all in
    memory. `firsts` is what to add to each part's item numbers."""
    total = sum(len(part.keys) for part in parts)
    bits, lead = (
        max(total * BITS_A_KEY, 1 << 20).bit_length(),
        (total // KEYS_IN_RANGE).bit_length(),
    )
    cuts = np.array([n << (64 - lead) for n in range(1, 1 << lead)], np.uint64)
    bounds = [[0, *np.searchsorted(part.keys, cuts), len(part.keys)] for part in parts]
    for at in range(1 << lead):
        pieces = [
            (part.keys[own], part.items[own] + first, part.votes[own])
            for part, first, ends in zip(parts, firsts, bounds, strict=True)
            for own in [slice(ends[at], ends[at + 1])]
        ]
        entries = Entries(*map(np.concatenate, zip(*pieces, strict=True))).ordered()
        present = np.zeros(1 << (bits - lead), bool)
        present[(entries.keys >> U(64 - bits)) % U(len(present))] = True
        yield Directory(*entries, np.packbits(present, bitorder="little"))


@kernel
def shift_of(present: Array) -> np.uint64:
    shift, size = 61, len(present)
    while size > 1:
        shift, size = shift - 1, size // 2
    return U(shift)


@kernel
def may_hold(present: Array, shift: np.uint64, key: np.uint64) -> bool:
    bit = key >> shift
    return bool(present[bit >> U(3)] >> (bit & U(7)) & 1)


@kernel
def first_entry(keys: Array, key: np.uint64) -> int:
    """Where the key's entries start, if it has any. Keys are spread evenly, so their value tells
    about where they are, which spares most of a binary search's cache misses."""
    last, density = len(keys) - 1, len(keys) / 2.0**64
    guess = min(int(float(key) * density), last)
    for _ in range(2):
        guess = max(min(guess + int((float(key) - float(keys[guess])) * density), last), 0)
    low, high, step = guess, guess, 4
    while low > 0 and keys[low - 1] >= key:
        low, high, step = max(low - step, 0), low, 4 * step
    while high < last and keys[high] < key:
        low, high, step = high, min(high + step, last), 4 * step
    size = high - low + 1
    while size > 1:
        half = size // 2
        low, size = low + half * (keys[low + half - 1] < key), size - half
    return low


@kernel
def grown(found: Array) -> Array:
    larger = np.empty((2 * len(found), found.shape[1]), np.int64)
    for row in range(len(found)):
        for column in range(found.shape[1]):
            larger[row, column] = found[row, column]
    return larger
