"""The index of the references: files in scratch, which every task maps into its memory."""

import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from lakesieve.kernels import directory
from lakesieve.kernels.buffers import frozen
from lakesieve.kernels.directory import Directory, Entries
from lakesieve.kernels.jit import Array
from lakesieve.kernels.overlaps import MOST_PASSAGES, Passages
from lakesieve.matching.leaks.blocks import About, Block, Items
from lakesieve.storage import places
from lakesieve.storage.places import Place

Arrays = TypeVar("Arrays", bound=tuple[Any, ...])


@dataclass(frozen=True)
class Stored:
    """Arrays in a folder: one file and one type for each."""

    folder: Place
    types: list[str]

    def __reduce__(self) -> tuple[Any, ...]:
        """A task gets the path, and none of the arrays."""
        return Stored, (self.folder, self.types)

    def load(self, kind: type[Arrays]) -> Arrays:
        return kind(*self._arrays)

    @cached_property
    def _arrays(self) -> list[Array]:
        """Mapped once, since each mapping faults its pages in again."""
        return list(map(self._array, range(len(self.types))))

    def _array(self, number: int) -> Array:
        with places.mapped(self.folder / str(number)) as file:
            return frozen(np.frombuffer(file.read_buffer(file.size()), self.types[number]))


def store(pieces: Iterable[Sequence[Array]], scratch: Place) -> Stored:
    (folder := scratch / uuid.uuid4().hex).mkdir()
    files: list[pa.NativeFile] = []
    with ExitStack() as opened:
        for piece in pieces:
            names = map(str, range(len(files), len(piece)))
            files += [opened.enter_context(places.writer(folder / name)) for name in names]
            for file, values in zip(files, piece, strict=True):
                file.write(np.ascontiguousarray(values).reshape(-1).view(np.uint8))
    return Stored(folder, [values.dtype.str for values in piece])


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
