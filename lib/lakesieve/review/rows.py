"""The rows under review, copied once into mapped files, where any of them is found at once."""

import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakesieve.engine.parts import gathered
from lakesieve.kernels.digests import digests
from lakesieve.kernels.jit import Array
from lakesieve.kernels.patterns import matching
from lakesieve.lake import stored
from lakesieve.lake.folder import Lake
from lakesieve.lake.tables import DATA, QUARANTINE, Table
from lakesieve.records import display
from lakesieve.records.content import content_of
from lakesieve.records.options import Reading
from lakesieve.storage import temporary


class Held(NamedTuple):
    row: pa.RecordBatch
    content: str
    # The run that removed it, or None if it is in `data`.
    removed_in: str | None


class _Batch(NamedTuple):
    rows: pa.RecordBatch
    contents: pa.Array
    searched: pa.Array
    is_removed: bool


class Ids:
    """A set of ids, each with a number. Its hashes are far quicker to look up than the text."""

    def __init__(self, ids: pa.Array | pa.ChunkedArray) -> None:
        self.hashes = np.unique(_hashes(ids))

    def __len__(self) -> int:
        return len(self.hashes)

    def numbers(self, ids: pa.Array | pa.ChunkedArray) -> Array:
        """An id that is not in the set gets the number after the last."""
        own = _hashes(ids)
        found = np.searchsorted(self.hashes, own)
        is_there = found < len(self)
        is_there[is_there] = self.hashes[found[is_there]] == own[is_there]
        return np.where(is_there, found, len(self))


class RowStore:
    """Where a row is in several places, the one that is read last counts."""

    def __init__(
        self, lake: Lake, options: Reading, ids: Ids, sources: Sequence[tuple[Table, str | None]]
    ) -> None:
        self.ids, self.options = ids, options
        self._batches: list[_Batch] = []
        # By the id's number: its batch or -1, and its place there.
        self._places = np.full((len(ids) + 1, 2), -1)
        folder = temporary.new_folder()
        for table, where in sources if len(ids) else ():
            for rows in gathered(self._wanted(stored.batches(lake, table, where))):
                self._add(pa.concat_batches(rows.to_batches()), table, folder)
        folder.rmdir()

    def get(self, number: int) -> Held | None:
        """By the id's number."""
        which, at = self._places[number].tolist()
        if which < 0:
            return None
        batch = self._batches[which]
        removed_in = batch.rows["run_id"][at].as_py() if batch.is_removed else None
        return Held(batch.rows[at : at + 1], batch.contents[at].as_py(), removed_in)

    def are_published(self) -> Array:
        """By the id's number."""
        is_data = np.array([*(not own.is_removed for own in self._batches), False])
        return is_data[self._places[:, 0]]  # type: ignore[no-any-return]

    def saying(self, words: str) -> Array:
        """By the id's number, whether the row has these words, in any letter case."""
        lower = pc.utf8_lower(words).as_py()
        pattern = "".join(f"\\x{{{ord(char):x}}}" for char in lower)
        search = partial(matching, pattern=pattern)
        with ThreadPoolExecutor() as pool:
            found = [*pool.map(search, (own.searched for own in self._batches)), np.zeros(1, bool)]
        starts = np.cumsum([0, *map(len, found[:-1])])
        batch, at = self._places.T
        return np.concatenate(found)[starts[batch] + np.maximum(at, 0)]  # type: ignore[no-any-return]

    def _wanted(self, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        return (own.filter(self.ids.numbers(own["_id"]) < len(self.ids)) for own in batches)

    def _add(self, rows: pa.RecordBatch, table: Table, folder: Path) -> None:
        rows = rows.sort_by("run_id") if table == QUARANTINE else rows
        read = stored.as_read(rows)
        content = content_of(read, self.options)
        searched = display.searchable(read, content)
        if table != DATA:
            searched = pc.coalesce(pc.utf8_lower(rows["_raw"]), searched)
        extras = pa.record_batch([display.content_hashes(read, content), searched], ["a", "b"])
        places = np.column_stack([np.full(len(rows), len(self._batches)), np.arange(len(rows))])
        self._places[self.ids.numbers(rows["_id"])] = places
        contents, searched = _mapped(extras, folder).columns
        self._batches.append(_Batch(_mapped(rows, folder), contents, searched, table != DATA))


def _hashes(ids: pa.Array | pa.ChunkedArray) -> Array:
    whole = ids.combine_chunks() if isinstance(ids, pa.ChunkedArray) else ids
    return digests(whole.cast(pa.string()))[:, 0]


def _mapped(batch: pa.RecordBatch, folder: Path) -> pa.RecordBatch:
    """The file has no name once it is mapped, so it goes when the batch does."""
    with pa.ipc.new_file(str(path := folder / uuid.uuid4().hex), batch.schema) as writer:
        writer.write_batch(batch)
    with pa.memory_map(str(path)) as file:
        path.unlink()
        return pa.ipc.open_file(file).get_batch(0)
