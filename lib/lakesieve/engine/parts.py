"""Files that tasks write themselves, sized in bytes where an engine would count rows."""

import uuid
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from lakesieve.kernels.buffers import as_numpy

Batches = Iterator[pa.RecordBatch]
GROUP_BYTES = 8 << 20
FILE_BYTES = 512 << 20


class Written(NamedTuple):
    """Parquet files on disk, with the row count that their footers give."""

    folder: Path
    schema: pa.Schema
    rows: int


def parquet_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("part-*.parquet"))


def footer_rows(file: Path) -> int:
    with pa.OSFile(str(file)) as source:
        return int(pq.read_metadata(source).num_rows)


def written(folder: Path, schema: pa.Schema, only: Iterable[str] | None = None) -> Written:
    """`only` names the files of the tasks that succeeded; the rest are from failed attempts."""
    if only is not None:
        for stray in set(parquet_files(folder)) - {folder / name for name in only}:
            stray.unlink()
    return Written(folder, schema, sum(map(footer_rows, parquet_files(folder))))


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

    def __init__(self, folder: Path, schema: pa.Schema, compress: bool, order: int = 0) -> None:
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
        file = pa.OSFile(str(self.folder / name), "wb")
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


def write_parts(folder: Path, schema: pa.Schema, compress: bool, batches: Batches) -> list[str]:
    writer = PartWriter(folder, schema, compress)
    for table in gathered(batches):
        writer.write(table)
    return writer.close()


def spill(folder: Path, batches: Batches) -> list[tuple[int, str, int]]:
    """Write batches of one `_task` each to a file. Returns each one's task, file and number."""
    path = str(folder / f"{uuid.uuid4().hex}.arrow")
    tasks: list[int] = []
    writer = None
    with pa.OSFile(path, "wb") as file:
        for table in gathered(batches, 4 * GROUP_BYTES):
            writer = writer or pa.ipc.new_file(file, table.schema)
            keys = as_numpy(table["_task"])
            order = np.argsort(keys, kind="stable")
            whole = table.combine_chunks()
            for rows in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
                for batch in whole.take(rows).to_batches():
                    writer.write_batch(batch)
                    tasks.append(int(keys[rows[0]]))
        if writer:
            writer.close()
    return [(task, path, number) for number, task in enumerate(tasks)]


def on_spilled(kernel: Callable[[pa.Table], Any], places: list[tuple[str, int]]) -> Any:
    readers = {path: pa.ipc.open_file(pa.memory_map(path)) for path in dict(places)}
    return kernel(pa.Table.from_batches([readers[path].get_batch(n) for path, n in places]))
