"""What a stage that works on the whole table may use."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakesieve.engine import parts
from lakesieve.engine.base import Answer, Engine, Grouped, GroupKernel, Stash
from lakesieve.engine.parts import Batches, Written
from lakesieve.records.options import Reading
from lakesieve.records.runs import BATCH_BYTES
from lakesieve.stages.shards import SHARD_BITS, TASK_SHIFT, Shards
from lakesieve.storage.places import Place

# How much text one task fetches: enough to be worth a task, and to make a good Parquet file.
FETCHED_BYTES = (16 << 20, 512 << 20)


@dataclass
class Answers:
    """What models have said: the lake's table of it, and what this run adds."""

    table: Place | None = None
    new: list[Written] = field(default_factory=list)
    # How many inputs each model was asked about.
    computed: Counter[str] = field(default_factory=Counter)


@dataclass
class Workspace:
    # Runs the tasks that touch text.
    workers: Engine
    scratch: Place
    options: Reading
    # Tells the user which step is running.
    announce: Callable[[str], None]
    # Set once the sources are read: where the rows' text is, and how many rows and tokens it has.
    shards: Shards = field(init=False)
    rows: int = 0
    tokens: int = 0
    sources: list[str] = field(default_factory=list)
    # The sources as the user named them, and which of those each of the `sources` belongs to.
    given_names: list[str] = field(default_factory=list)
    given: list[int] = field(default_factory=list)
    # By check, what it has learnt beside counts, for later stages and for its verdict.
    facts: dict[str, Any] = field(default_factory=dict)
    answers: Answers = field(default_factory=Answers)
    # The lake's folder, the job's name, and the checks that are on.
    lake: Place | None = None
    job: str = ""
    revises: bool = False
    checks: frozenset[str] = frozenset()
    # What the run redacts.
    redaction: Mapping[str, Any] | None = None
    # The folder of the last run that published, and the checks in its summary.
    earlier_run: Place | None = None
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

    def folder(self) -> Place:
        return self.scratch / f"step-{next(self._numbers)}"

    def stash(self, frame: DataFrame) -> Stash:
        return self.engine.stash(frame, self.folder())

    def frame_of(self, table: pa.Table) -> DataFrame:
        """Through a file: a table in a query's plan would count against its size limit."""
        return self.engine.read(parts.write_table(self.folder(), table, compress=False))

    def keyed(
        self, frame: DataFrame, kernel: Callable[[Batches], Batches], schema: pa.Schema
    ) -> Grouped:
        return self.engine.keyed(frame, kernel, schema, self.folder())

    def map_groups(
        self, rows: Grouped, groups: int, kernel: GroupKernel, schema: pa.Schema
    ) -> DataFrame:
        return self.engine.map_groups(rows, groups, kernel, schema, self.folder())

    def run_groups(
        self,
        rows: Grouped,
        groups: int,
        kernel: Callable[[pa.Table], Answer],
        holds_gil: bool = False,
    ) -> list[Answer]:
        return self.engine.run_groups(rows, groups, kernel, self.folder(), self.workers, holds_gil)

    def regrouped(
        self, rows: Grouped, groups: int, kernel: GroupKernel, schema: pa.Schema
    ) -> Grouped:
        return self.engine.regrouped(rows, groups, kernel, schema, self.folder(), self.workers)

    def stash_groups(
        self, rows: Grouped, groups: int, kernel: GroupKernel, schema: pa.Schema
    ) -> Stash:
        own = self.engine.write_groups(rows, groups, kernel, schema, self.folder(), self.workers)
        return Stash(self.engine.read(own), own.rows)

    def by_shard(self, rows: DataFrame) -> tuple[DataFrame, int]:
        """The rows with a `_task` for each run of neighbouring shards, and about how many runs."""
        least, most = FETCHED_BYTES
        size = min(max(self.shards.size // (4 * self.workers.slots), least), most)
        tasks = max(1, size * len(self.shards.attempts) // max(self.shards.size, 1))
        shards = max(1, size // BATCH_BYTES)
        shard = F.pmod(F.shiftright("_row", SHARD_BITS), F.lit(1 << (TASK_SHIFT - SHARD_BITS)))
        run = F.shiftleft(F.floor(F.shiftright("_row", TASK_SHIFT) / tasks), SHARD_BITS)
        return rows.withColumn("_task", run + F.floor(shard / shards)), self.shards.size // size + 1

    def sharing(self, rows: DataFrame, *keys: str) -> DataFrame:
        """The rows whose keys are not unique and not null, and perhaps a few more."""
        return self.engine.sharing(rows, keys, self.folder())

    def without(self, rows: DataFrame, others: DataFrame) -> DataFrame:
        """The rows whose `_row` is not among the others'."""
        marked = self.engine.attach(rows, others.select("_row", F.lit(True).alias("_gone")))
        return marked.where(F.col("_gone").isNull()).drop("_gone")
