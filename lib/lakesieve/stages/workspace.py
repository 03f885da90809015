"""What a stage that works on the whole table may use."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakesieve.engine.base import Engine, Stash
from lakesieve.records.options import Reading


@dataclass
class Workspace:
    engine: Engine
    scratch: Path
    options: Reading
    # Tells the user which step is running.
    announce: Callable[[str], None] = lambda step: None
    # The source's columns and `_shape`, and how many rows and bytes of them were read.
    schema: pa.Schema = None
    rows: int = 0
    size: int = 0
    _numbers: "count[int]" = field(default_factory=count)

    def folder(self) -> Path:
        return self.scratch / f"step-{next(self._numbers)}"

    def stash(self, frame: DataFrame) -> Stash:
        return self.engine.stash(frame, self.folder())

    def map_groups(
        self, frame: DataFrame, kernel: Callable[[pa.Table], pa.RecordBatch], schema: pa.Schema
    ) -> DataFrame:
        return self.engine.map_groups(frame, kernel, schema, self.folder())

    def without(self, rows: DataFrame, others: DataFrame) -> DataFrame:
        """The rows whose `_row` is not among the others', which must not repeat."""
        marked = self.engine.attach(rows, others.select("_row", F.lit(True).alias("_gone")))
        return marked.where(F.col("_gone").isNull()).drop("_gone")

    def among(self, rows: DataFrame, others: DataFrame) -> DataFrame:
        """An inner join on `_row` that streams `rows`."""
        return others.join(rows, "_row")
