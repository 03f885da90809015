"""MinHash signatures, cut into the band keys that similar rows are likely to share."""

import math
from typing import NamedTuple

import numpy as np

from lakesieve.kernels.jit import GOLDEN, Array, U, kernel, mix, table_size

# The chance of missing a pair that is exactly at the threshold. It falls fast above it.
MISS = 0.0025
EMPTY = U(2**64 - 1)


class Banding(NamedTuple):
    bands: int
    width: int


def banding(threshold: float) -> Banding:
    """The widest bands, and so the fewest false candidates, that keep misses under `MISS`."""

    def plan(width: int) -> Banding:
        hit = min(threshold**width, 1 - MISS)
        return Banding(math.ceil(math.log(MISS) / math.log(1 - hit)), width)

    affordable = [p for p in map(plan, range(3, 17)) if p.bands <= 24 and p.bands * p.width <= 160]
    return affordable[-1] if affordable else plan(3 if threshold >= 0.5 else 2)


def band_keys(shingles: Array, offsets: Array, plan: Banding) -> tuple[Array, Array]:
    """Keys as [row, band], and for each row a number that tends to sort similar rows together."""
    keys = np.empty((len(offsets) - 1, plan.bands), np.uint64)
    nearby = np.empty(len(offsets) - 1, np.uint64)
    _band_keys(shingles, offsets, plan.width, keys, nearby)
    return keys, nearby.view(np.int64)


@kernel
def _band_keys(shingles: Array, offsets: Array, width: int, keys: Array, nearby: Array) -> None:
    signature = np.empty(keys.shape[1] * width, np.uint64)
    for row in range(len(keys)):
        _sign(shingles[offsets[row] : offsets[row + 1]], signature)
        for band in range(keys.shape[1]):
            key = U(band)
            for value in signature[band * width : (band + 1) * width]:
                key = key * GOLDEN + value
            keys[row, band] = mix(key)
        order = U(0)
        for value in signature[:4]:
            order = order << U(16) | value & U(0xFFFF)
        nearby[row] = order


@kernel
def _sign(shingles: Array, signature: Array) -> None:
    """Fast similarity sketching (Dahlgaard, Knudsen and Thorup, 2017).

    Each round throws every shingle into one bin, and a bin keeps the least value of its first
    round. A long text fills all bins in one round, so the cost does not grow with their number.
    """
    signature[:] = EMPTY
    empty, turn = len(signature), 0
    while empty and len(shingles):
        if turn == 2 and len(shingles) > 4 * len(signature):
            # Only a looping text gets here, and it would otherwise cost hundreds of rounds.
            distinct = _distinct(shingles)
            while empty:
                empty -= _throw(distinct, turn, signature)
                turn += 1
        else:
            empty -= _throw(shingles, turn, signature)
            turn += 1


@kernel
def _throw(shingles: Array, turn: int, signature: Array) -> int:
    bins, salt, filled = U(len(signature)), mix(U(turn)), 0
    for shingle in shingles:
        thrown = (shingle ^ salt) * GOLDEN
        slot = (thrown >> U(32)) * bins >> U(32)
        held = signature[slot]
        filled += held == EMPTY
        signature[slot] = min(held, U(turn) << U(48) | thrown & U(2**48 - 1))
    return filled


@kernel
def _distinct(values: Array) -> Array:
    table = np.full(table_size(len(values)), EMPTY)
    mask = U(len(table) - 1)
    found, count = np.empty(len(values), np.uint64), 0
    for value in values:
        slot = value & mask
        while table[slot] != EMPTY and table[slot] != value:
            slot = (slot + U(1)) & mask
        if table[slot] == EMPTY:
            table[slot] = found[count] = value
            count += 1
    return found[:count]
