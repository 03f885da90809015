"""Arrays in scratch, which every task maps into its memory."""

import uuid
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from lakesieve.kernels.buffers import frozen
from lakesieve.kernels.jit import Array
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
