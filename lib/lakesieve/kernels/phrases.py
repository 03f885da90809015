"""Finding listed phrases as runs of tokens: whole words, in any case or spacing."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from lakesieve.kernels.jit import GOLDEN, Array, U, kernel, table_size
from lakesieve.kernels.tokens import Tokens, tokenize

PREFIX = -1


class Phrases(NamedTuple):
    """A hash table of every phrase's prefixes, with the phrase's number where one ends."""

    keys: Array
    numbers: Array


@cache
def phrase_table(phrases: tuple[str, ...]) -> Phrases:
    hashes, offsets = tokenize(pa.array(phrases, pa.string()))
    size = table_size(4 * len(hashes) + 1000)
    table = Phrases(np.zeros(size, np.uint64), np.full(size, PREFIX, np.int64))
    _fill(hashes, offsets, *table)
    return table


def phrase_hits(tokens: Tokens, phrases: tuple[str, ...]) -> Array:
    """A (text, phrase) pair for each phrase that each text holds."""
    return _hits(*tokens, *phrase_table(phrases), len(phrases)).reshape(-1, 2)


@kernel
def _slot(keys: Array, key: np.uint64) -> np.uint64:
    mask = U(len(keys) - 1)
    slot = key >> U(32) & mask
    while keys[slot] != U(0) and keys[slot] != key:
        slot = (slot + U(1)) & mask
    return slot


@kernel
def _fill(hashes: Array, offsets: Array, keys: Array, numbers: Array) -> None:
    for phrase in range(len(offsets) - 1):
        key = U(0)
        for token in hashes[offsets[phrase] : offsets[phrase + 1]]:
            key = (key + token) * GOLDEN
            keys[_slot(keys, key)] = key
        if key:
            numbers[_slot(keys, key)] = phrase


@kernel
def _hits(hashes: Array, offsets: Array, keys: Array, numbers: Array, phrases: int) -> Array:
    found, count = np.empty(2 * len(hashes) + 2 * phrases, np.int64), 0
    last_text = np.full(phrases, -1)
    for text in range(len(offsets) - 1):
        end = offsets[text + 1]
        for start in range(offsets[text], end):
            key = U(0)
            for at in range(start, end):
                key = (key + hashes[U(at)]) * GOLDEN
                slot = _slot(keys, key)
                if keys[slot] == U(0):
                    break
                phrase = numbers[slot]
                if phrase != PREFIX and last_text[phrase] != text and count < len(found):
                    last_text[phrase], found[count], found[count + 1] = text, text, phrase
                    count += 2
    return found[:count].copy()
