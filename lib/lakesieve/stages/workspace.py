"""What a stage that works on the whole table may use."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import chain, count
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakesieve.engine import parts
from lakesieve.engine.base import Answer, Engine, Stash
from lakesieve.engine.parts import Batches
from lakesieve.records.options import Reading
from lakesieve.records.runs import BATCH_BYTES
from lakesieve.stages.shards import SHARD_BITS, TASK_SHIFT, Shards

# How much text one task fetches: enough to be worth a task, and to make a good Parquet file.
FETCHED_BYTES = (16 << 20, 512 << 20)


@dataclass
class Workspace:
    # Runs the tasks that touch text.
    workers: Engine
    scratch: Path
    options: Reading
    # Tells the user which step is running.
    announce: Callable[[str], None]
    # Set once the sources are read: where the rows' text is, and how many rows and tokens it has.
    shards: Shards = field(init=False)
    rows: int = 0
    tokens: int = 0
    sources: list[str] = field(default_factory=list)
    # What the run redacts.
    redaction: Mapping[str, Any] | None = None
    # The folder of the last run that published, and the checks in its summary.
    earlier_run: Path | None = None
    earlier_checks: Mapping[str, Any] = field(default_factory=dict)
    # On append: all of `data`, on the workers.
    held: DataFrame | None = None
    held_rows: int = 0
    reads_all_held: bool = False
    _numbers: "count[int]" = field(default_factory=count)

    @property
    def engine(self) -> Engine:
        """Runs the DataFrames of keys."""
        return self.workers.for_keys(self.rows + self.held_rows)

    def folder(self) -> Path:
        return self.scratch / f"step-{next(self._numbers)}"

    def stash(self, frame: DataFrame) -> Stash:
        return self.engine.stash(frame, self.folder())

    def frame_of(self, table: pa.Table) -> DataFrame:
        """Through a file: a table in a query's plan would count against its size limit."""
        (folder := self.folder()).mkdir()
        parts.write_parts(folder, table.schema, False, iter(table.to_batches()))
        return self.engine.read(parts.written(folder, table.schema))

    def map_groups(
        self,
        frame: DataFrame,
        groups: int,
        kernel: Callable[[pa.Table], Batches],
        schema: pa.Schema,
    ) -> DataFrame:
        return self.engine.map_groups(frame, groups, kernel, schema, self.folder())

    def run_groups(
        self, frame: DataFrame, groups: int, kernel: Callable[[pa.Table], Answer]
    ) -> list[Answer]:
        return self.engine.run_groups(frame, groups, kernel, self.folder(), self.workers)

    def stash_groups(
        self,
        frame: DataFrame,
        groups: int,
        kernel: Callable[[pa.Table], Batches],
        schema: pa.Schema,
    ) -> Stash:
        """`map_groups` for heavy kernels: it runs on the workers, which store what it gives."""
        (folder := self.folder()).mkdir()

        def store(group: pa.Table) -> list[str]:
            batches = (batch.select(schema.names) for batch in kernel(group))
            return parts.write_parts(folder, schema, False, batches)

        written = parts.written(folder, schema, chain(*self.run_groups(frame, groups, store)))
        return Stash(self.engine.read(written), written.rows)

    def by_shard(self, rows: DataFrame) -> tuple[DataFrame, int]:
        """The rows with a `_task` for each run of neighbouring shards, and about how many runs."""
        least, most = FETCHED_BYTES
        size = min(max(self.shards.size // (4 * self.workers.slots), least), most)
        tasks = max(1, size * len(self.shards.attempts) // max(self.shards.size, 1))
        shards = max(1, size // BATCH_BYTES)
        shard = F.pmod(F.shiftright("_row", SHARD_BITS), F.lit(1 << (TASK_SHIFT - SHARD_BITS)))
        run = F.shiftleft(F.floor(F.shiftright("_row", TASK_SHIFT) / tasks), SHARD_BITS)
        return rows.withColumn("_task", run + F.floor(shard / shards)), self.shards.size // size + 1

    def without(self, rows: DataFrame, others: DataFrame) -> DataFrame:
        """The rows whose `_row` is not among the others'."""
        marked = self.engine.attach(rows, others.select("_row", F.lit(True).alias("_gone")))
        return marked.where(F.col("_gone").isNull()).drop("_gone")
