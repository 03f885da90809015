"""The engine that needs no Java: Sail computes in this process, and `deltalake` commits."""

import atexit
import os
import shutil
import sys
import tempfile
import uuid
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakesieve.engine import parts, sail_server
from lakesieve.engine.base import Batches, Engine, arrow_schema

# Kernels are pickled even within one process, so they find this by its name.
PROGRESS = {"done": 0, "total": 0}


class EmbeddedEngine(Engine):
    name = "embedded"

    def __init__(self) -> None:
        cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
        self.server, spark = sail_server.start(cores)
        super().__init__(spark, cores)
        self.links = Path(tempfile.mkdtemp(prefix="lakesieve-"))
        atexit.register(shutil.rmtree, self.links, ignore_errors=True)

    def map_tasks(
        self, tasks: Sequence[Any], kernel: Callable[[Any], Batches], schema: pa.Schema
    ) -> DataFrame:
        """Sail would start every task at once, so each core gets a run of them."""
        PROGRESS.update(done=0, total=len(tasks))
        ends = [len(tasks) * slot // self.slots for slot in range(self.slots + 1)]
        runs = [tasks[start:end] for start, end in pairwise(ends) if end > start]
        return super().map_tasks(runs, partial(_run_tasks, kernel), schema)

    def tasks_done(self) -> float | None:
        done, total = PROGRESS["done"], PROGRESS["total"]
        return done / total if 0 < done < total else None

    def map_groups(
        self,
        frame: DataFrame,
        kernel: Callable[[pa.Table], pa.RecordBatch],
        schema: pa.Schema,
        scratch: Path,
    ) -> DataFrame:
        """Through disk: Sail's own grouping would hold every group in memory, several times."""
        scratch.mkdir()
        places: dict[int, list[tuple[str, int]]] = {}
        spilled = self.map_batches(frame, partial(parts.spill, scratch), parts.SPILLED)
        for task, file, batch in spilled.collect():
            places.setdefault(task, []).append((file, batch))
        return self.map_tasks(list(places.values()), partial(_run_group, kernel), schema)

    def attach(self, rows: DataFrame, small: DataFrame, on: str = "_row") -> DataFrame:
        # Sail ignores `broadcast` and holds the left side.
        return small.join(rows, on, "right")

    def write_parquet(self, frame: DataFrame, folder: Path, final: bool) -> None:
        folder.mkdir()
        write = partial(parts.write_parts, folder, arrow_schema(frame), final)
        plain = frame.toDF(*(f"c{number}" for number in range(len(frame.columns))))
        numbered = plain.withColumn("partition", F.spark_partition_id())
        self.map_batches(numbered, write, parts.NOTHING).collect()

    def address(self, path: Path, as_glob: bool) -> str:
        """Through a link: Sail misreads a space, `%`, `[` or a non-ASCII letter in a path."""
        link = self.links / uuid.uuid4().hex
        link.symlink_to(path, target_is_directory=True)
        return f"{link}/"


def _run_tasks(kernel: Callable[[Any], Batches], tasks: Sequence[Any]) -> Batches:
    for task in tasks:
        yield from kernel(task)
        PROGRESS["done"] += 1


def _run_group(
    kernel: Callable[[pa.Table], pa.RecordBatch], places: list[tuple[str, int]]
) -> Batches:
    yield kernel(parts.unspill(places))


@cache
def shared() -> EmbeddedEngine:
    """One for the process: it outlives a job, since results are lazy DataFrames."""
    return EmbeddedEngine()
