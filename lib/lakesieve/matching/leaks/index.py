"""The index of the references: files in scratch, which every task maps into its memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from lakesieve.kernels import directory
from lakesieve.kernels.directory import Directory, Entries
from lakesieve.kernels.jit import Array
from lakesieve.kernels.overlaps import MOST_PASSAGES, Passages
from lakesieve.matching.leaks.blocks import About, Block, Items
from lakesieve.stages.arrays import Stored, store
from lakesieve.storage.places import Place


class StoredBlock(NamedTuple):
    items: int
    passages: int
    parts: list[Stored]

    @classmethod
    def of(cls, block: Block, scratch: Place) -> "StoredBlock":
        return cls(
            len(block.items.keys),
            len(block.about.items),
            [store([part], scratch) for part in block],
        )

    def load(self) -> Block:
        return Block(*map(Stored.load, self.parts, (Items, About, Passages, Entries, Entries)))


@dataclass(frozen=True)
class Index:
    blocks: Sequence[StoredBlock]
    # The numbers of each block's first item and passage, and then how many there are.
    items: Sequence[int]
    passages: Sequence[int]
    anchors: Stored
    term_anchors: Stored

    @classmethod
    def of(cls, blocks: Sequence[StoredBlock], scratch: Place) -> "Index":
        items = [*accumulate((block.items for block in blocks), initial=0)]
        passages = [*accumulate((block.passages for block in blocks), initial=0)]
        loaded = [block.load() for block in blocks]
        anchors = directory.merged([block.anchors for block in loaded], passages[:-1])
        terms = directory.merged([block.term_anchors for block in loaded], items[:-1])
        return cls(blocks, items, passages, store(anchors, scratch), store(terms, scratch))

    def crowded_anchors(self) -> int:
        """How many keys lead to too many passages to be followed."""
        keys, count = self.anchors.load(Directory).keys, 0
        for start in range(0, len(keys) - MOST_PASSAGES, directory.KEYS_IN_RANGE):
            later = keys[start + MOST_PASSAGES :][: directory.KEYS_IN_RANGE]
            count += len(np.unique(later[later == keys[start:][: len(later)]]))
        return count

    def by_block(self, pairs: Array, firsts: Sequence[int]) -> Iterator[tuple[Block, Array]]:
        """The pairs whose second column is of one block, and renumbered for it."""
        numbers = np.searchsorted(firsts, pairs[:, 1], "right") - 1
        for number in np.unique(numbers).tolist():
            own = pairs[numbers == number]
            own[:, 1] -= firsts[number]
            yield self.blocks[number].load(), own
