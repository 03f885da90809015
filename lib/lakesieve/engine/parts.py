"""Files that tasks write themselves, sized in bytes where an engine would count rows."""

import uuid
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from lakesieve.storage import places
from lakesieve.storage.places import Place

Batches = Iterator[pa.RecordBatch]
GROUP_BYTES = 8 << 20
FILE_BYTES = 512 << 20


class Part(NamedTuple):
    name: str
    size: int
    # By its footer.
    rows: int


class Written(NamedTuple):
    """Parquet files. Their folder may hold others too, from attempts that failed or came late."""

    folder: Place
    schema: pa.Schema
    parts: list[Part]

    @property
    def rows(self) -> int:
        return sum(part.rows for part in self.parts)

    @property
    def files(self) -> list[Place]:
        return [self.folder / part.name for part in self.parts]


def written(folder: Place, schema: pa.Schema, names: Iterable[str]) -> Written:
    return Written(folder, schema, places.each(_part, (folder / name for name in sorted(names))))


def _part(file: Place) -> Part:
    with places.reader(file) as source:
        return Part(file.name, source.size(), pq.read_metadata(source).num_rows)


def gathered(batches: Batches, size: int = GROUP_BYTES) -> Iterator[pa.Table]:
    """Small batches joined up, so that the fixed cost of handling one does not matter."""
    held: list[pa.RecordBatch] = []
    total = 0
    for batch in batches:
        if batch.num_rows:
            held.append(batch)
            total += batch.nbytes
        if total >= size:
            yield pa.Table.from_batches(held)
            held, total = [], 0
    if held:
        yield pa.Table.from_batches(held)


class PartWriter:
    """One task's Parquet files. Their names sort by `order`, and differ for each attempt."""

    def __init__(self, folder: Place, schema: pa.Schema, compress: bool, order: int = 0) -> None:
        self.folder, self.schema, self.compress, self.order = folder, schema, compress, order
        self.names: list[str] = []
        self._held: list[pa.Table] = []
        self._held_bytes = 0
        self._open: tuple[pa.NativeFile, pq.ParquetWriter] | None = None

    def write(self, rows: pa.Table | pa.RecordBatch) -> None:
        """Columns go by position."""
        if rows.num_rows:
            self._held.append(pa.table(rows).rename_columns(self.schema.names).cast(self.schema))
            self._held_bytes += rows.nbytes
        if self._held_bytes >= GROUP_BYTES // 2:
            self._flush()

    def close(self) -> list[str]:
        self._flush()
        self._close_file()
        return self.names

    def _flush(self) -> None:
        if self._held:
            file, writer = self._open = self._open or self._open_file()
            writer.write_table(pa.concat_tables(self._held))
            self._held, self._held_bytes = [], 0
            if file.tell() >= FILE_BYTES:
                self._close_file()

    def _open_file(self) -> tuple[pa.NativeFile, pq.ParquetWriter]:
        name = f"part-{self.order:012}-{len(self.names):04}-{uuid.uuid4().hex[:12]}.parquet"
        self.names.append(name)
        file = places.writer(self.folder / name)
        # Statistics would copy text into the footers.
        return file, pq.ParquetWriter(
            file,
            self.schema,
            compression="zstd" if self.compress else "none",
            use_dictionary=[name for name in self.schema.names if name == "_shape"],
            write_statistics=[name for name in self.schema.names if name == "run_id"],
            store_schema=False,
        )

    def _close_file(self) -> None:
        if self._open:
            file, writer = self._open
            writer.close()
            file.close()
            self._open = None


def write_parts(folder: Place, schema: pa.Schema, compress: bool, batches: Batches) -> list[str]:
    writer = PartWriter(folder, schema, compress)
    for table in gathered(batches):
        writer.write(table)
    return writer.close()


def attempt(folder: Place) -> Place:
    """A folder of its own for what one attempt at a task writes."""
    return folder / uuid.uuid4().hex


def write_table(folder: Place, table: pa.Table, compress: bool) -> Written:
    folder.mkdir()
    names = write_parts(folder, table.schema, compress, iter(table.to_batches()))
    return written(folder, table.schema, names)
