"""Grouping rows through files, for an engine whose own grouping would hold them all in memory."""

import uuid
from collections.abc import Callable, Iterable
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from lakesieve.engine.parts import Batches, gathered
from lakesieve.kernels.buffers import as_numpy
from lakesieve.storage import places
from lakesieve.storage.places import Place


class Piece(NamedTuple):
    """A batch in a file, whose rows all have one `_task`."""

    task: int
    file: Place
    number: int


class Spilled(NamedTuple):
    groups: list[list[Piece]]

    @classmethod
    def of(cls, spills: Iterable[list[Piece]]) -> "Spilled":
        by_task: dict[int, list[Piece]] = {}
        for piece in chain.from_iterable(spills):
            by_task.setdefault(piece.task, []).append(piece)
        return cls([by_task[task] for task in sorted(by_task)])


def spill(folder: Place, batches: Batches) -> list[Piece]:
    path, writer = folder / f"{uuid.uuid4().hex}.arrow", None
    pieces: list[Piece] = []
    with places.writer(path) as file:
        for table in gathered(batches):
            writer = writer or pa.ipc.new_file(file, table.schema)
            for batch in _by_task(table):
                writer.write_batch(batch)
                pieces.append(Piece(batch["_task"][0].as_py(), path, len(pieces)))
        if writer:
            writer.close()
    return pieces


def _by_task(table: pa.Table) -> Batches:
    keys, whole = as_numpy(table["_task"]), table.combine_chunks()
    if (np.diff(keys) < 0).any():
        order = np.argsort(keys, kind="stable")
        keys, whole = keys[order], whole.take(order)
    for start, end in pairwise([0, *(np.flatnonzero(np.diff(keys)) + 1), len(keys)]):
        yield from whole[start:end].to_batches()


def on_group(kernel: Callable[[pa.Table], Any], pieces: list[Piece]) -> Any:
    files = {file: pa.ipc.open_file(places.mapped(file)) for file in {own.file for own in pieces}}
    return kernel(pa.Table.from_batches([files[own.file].get_batch(own.number) for own in pieces]))
