"""All the Parquet files in a table's folder: those of old versions, and of failed writes, too."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import pyarrow as pa
import pyarrow.parquet as pq

from lakesieve.delivery.manifest import files_in
from lakesieve.engine import delta_log, parts
from lakesieve.errors import InputError
from lakesieve.lake.folder import FORGETTING, Lake
from lakesieve.lake.publish import Run
from lakesieve.lake.tables import DECISIONS, Table
from lakesieve.records import columns
from lakesieve.storage import places
from lakesieve.storage.places import Place

Answer = TypeVar("Answer")
BATCH_BYTES = 8 << 20


@dataclass(frozen=True)
class File:
    table: Table
    path: Place
    # Whether the table's current version has it.
    is_live: bool

    def batches(self) -> Iterator[pa.RecordBatch]:
        with places.reader(self.path) as source:
            file = pq.ParquetFile(source, buffer_size=1 << 20, coerce_int96_timestamp_unit="us")
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            row = max((own.total_byte_size / max(own.num_rows, 1) for own in groups), default=1)
            for batch in file.iter_batches(
                min(int(BATCH_BYTES / row) + 1, 1 << 16), use_threads=False
            ):
                yield batch.cast(
                    pa.schema([(f.name, columns.storable(f.type)) for f in batch.schema])
                )

    @property
    def is_torn(self) -> bool:
        """A write that was cut off leaves a file that cannot be searched."""
        try:
            with places.reader(self.path) as source:
                return not self.is_live and not pq.read_metadata(source)
        except pa.ArrowInvalid:
            return not self.is_live


# Given a file, its batch and the position of that, returns the batch as it is to be.
Edit = Callable[[File, pa.RecordBatch, int], pa.RecordBatch]


def files_of(lake: Lake, table: Table) -> list[File]:
    if not (folder := lake.table(table)).is_dir():
        return []
    live: set[Place] = set()
    if delta_log.exists(folder):
        if hindrance := delta_log.hindrance_to_rewriting(folder):
            raise InputError(f"cannot erase from {folder}: {hindrance}")
        live = {*delta_log.files_of(folder, delta_log.load(folder))}
    names = (n for n in files_in(folder) if ".parquet" in n and not n.startswith("_delta_log/"))
    return [File(table, folder / n, folder / n in live) for n in names if not n.endswith(".crc")]


def whole(files: Iterable[File]) -> list[File]:
    return [own for own in files if own.is_live or not own.is_torn]


def each(function: Callable[[File], Answer], files: Iterable[File]) -> list[Answer]:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return [*pool.map(function, files)]


def edited(file: File, edit: Edit) -> Iterator[tuple[pa.RecordBatch, pa.RecordBatch]]:
    """Each batch, before and after."""
    at = 0
    for batch in file.batches():
        yield batch, edit(file, batch, at)
        at += len(batch)


def erase(table: Table, every: list[File], changing: list[File], edit: Edit, run: Run) -> None:
    """Old versions that never held the rows can still be read."""
    folder = run.lake.table(table)
    if live := [own for own in changing if own.is_live]:
        schema = delta_log.schema_of(folder)
        (scratch := run.scratch / table.name).mkdir()

        def rewrite(file: File) -> list[str]:
            batches = (
                columns.conformed(
                    dict(zip(own.schema.names, own.columns, strict=True)), len(own), schema
                )
                for _, own in edited(file, edit)
            )
            return parts.write_parts(scratch, schema, True, batches)

        written = parts.written(scratch, schema, (n for own in each(rewrite, live) for n in own))
        facts = {"operation": FORGETTING}
        commit = delta_log.Commit(folder, run.id, False, 0, facts=facts, confirm=run.confirm)
        # The decisions' table refuses any commit that admits to removing data.
        delta_log.replace_files([own.path for own in live], written, commit, table != DECISIONS)
    # A reviewer may be writing a decision just now.
    torn = [own for own in every if table != DECISIONS and not own.is_live and own.is_torn]
    for file in changing + torn:
        file.path.unlink(missing_ok=True)
