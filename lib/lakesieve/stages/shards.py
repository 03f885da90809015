"""Where the rows' text waits while the engine works on their keys.

The task that reads a chunk of rows leaves it in an Arrow file, a shard. `_row` is the address:
the task, the shard and the position in it. Text therefore never goes through a shuffle or a JVM.
"""

import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from lakesieve.kernels.buffers import as_numpy
from lakesieve.kernels.jit import Array
from lakesieve.records.runs import BATCH_BYTES
from lakesieve.storage import places
from lakesieve.storage.places import Place

SHARD_BITS, TASK_SHIFT = 20, 40
# Beside the source's columns and `_shape`.
EXTRAS = pa.schema({"_source": pa.string(), "_raw": pa.string()})


def _path(folder: Place, attempt: str, shard: int) -> Place:
    return folder / f"{shard}-{attempt}.arrow"


class ShardWriter:
    """One attempt at one task. A failed attempt's files are never looked at."""

    def __init__(self, folder: Place, task: int, stores: bool) -> None:
        self.folder, self.stores, self.attempt = folder, stores, uuid.uuid4().hex[:12]
        self._shard = task << (TASK_SHIFT - SHARD_BITS)

    def write(self, batches: list[pa.RecordBatch]) -> Array:
        """Store the batches as the next shard, and return their rows' addresses."""
        if self.stores:
            path = _path(self.folder, self.attempt, self._shard)
            with places.writer(path) as file, pa.ipc.new_file(file, batches[0].schema) as writer:
                for batch in batches:
                    writer.write_batch(batch)
        self._shard += 1
        return np.arange(sum(map(len, batches))) + ((self._shard - 1) << SHARD_BITS)


@dataclass(frozen=True)
class Shards:
    folder: Place
    # The source's columns and `_shape`.
    schema: pa.Schema
    # The attempt that succeeded, for each task.
    attempts: Mapping[int, str]
    size: int
    has_text: bool = True

    def fetch(self, keys: pa.Table) -> Iterator[tuple[pa.RecordBatch, pa.RecordBatch]]:
        """Runs of the keys in source order, each with its rows: `schema`, then `EXTRAS`."""
        return ((own, stored.take(rows)) for own, stored, rows in self.located(keys))

    def fetch_gathered(self, keys: pa.Table) -> Iterator[tuple[pa.RecordBatch, pa.RecordBatch]]:
        """As `fetch` with no `EXTRAS`, and with short runs joined up: each has a fixed cost."""
        held: list[tuple[pa.RecordBatch, pa.RecordBatch]] = []
        size, left = 0, len(keys)
        for own, stored, rows in self.located(keys):
            held.append((own, text := stored.select(range(len(self.schema))).take(rows)))
            size, left = size + text.nbytes, left - len(own)
            if size >= BATCH_BYTES // 2 or not left:
                joined = [pa.concat_batches(side) for side in zip(*held, strict=True)]
                yield joined[0], joined[1]
                held, size = [], 0

    def located(self, keys: pa.Table) -> Iterator[tuple[pa.RecordBatch, pa.RecordBatch, Array]]:
        """As `fetch`, with no copy: each run of keys, a stored batch, and their places in it."""
        ordered = keys.sort_by("_row").combine_chunks().to_batches()
        for batch in ordered:
            rows = as_numpy(batch["_row"])
            for shard in np.unique(rows >> SHARD_BITS).tolist():
                attempt = self.attempts[shard >> (TASK_SHIFT - SHARD_BITS)]
                first = shard << SHARD_BITS
                with places.mapped(_path(self.folder, attempt, shard)) as file:
                    for stored in pa.ipc.open_file(file).read_all().to_batches():
                        start, end = np.searchsorted(rows, [first, first + len(stored)])
                        if end > start:
                            yield batch[start:end], stored, rows[start:end] - first
                        first += len(stored)
