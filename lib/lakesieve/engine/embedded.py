"""The engine that needs no Java: Sail computes in this process, and `deltalake` commits."""

import os
import re
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakesieve.engine import helpers, parts, sail_server, spills
from lakesieve.engine.base import Answer, Engine, Grouped, GroupKernel, arrow_schema
from lakesieve.engine.parts import Batches, Written
from lakesieve.engine.spills import Spilled
from lakesieve.errors import InputError
from lakesieve.storage import objects, temporary
from lakesieve.storage.objects import ObjectPath
from lakesieve.storage.places import Place

# Sail misreads a path with a space, `%`, `[` or a letter that is not ASCII.
MISREAD = re.compile(r"[^\w./=+-]", re.ASCII)
# A helper takes two seconds to start, and half a gigabyte.
TASKS_FOR_HELPER, MOST_PROCESSES = 4, 8


class EmbeddedEngine(Engine):
    name, is_local = "embedded", True

    def __init__(self) -> None:
        cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
        self.server, spark = sail_server.start(cores)
        super().__init__(spark, cores)
        self._tasks: list[Future[Any]] = []

    def run_tasks(self, tasks: Sequence[Any], kernel: Callable[[Any], Answer]) -> list[Answer]:
        """Plain threads: Sail would start every task at once, and outlive one that fails."""
        pool = ThreadPoolExecutor(self.slots)
        try:
            self._tasks = [pool.submit(kernel, task) for task in tasks]
            return [task.result() for task in self._tasks]
        finally:
            self._tasks = []
            pool.shutdown(wait=False, cancel_futures=True)

    def run_python_tasks(
        self, tasks: Sequence[Any], kernel: Callable[[Any], Answer], are_long: bool = False
    ) -> list[Answer]:
        """This process starts on them, and each helper joins in as soon as it is ready."""
        count = (
            min(self.slots, len(tasks) // (1 if are_long else TASKS_FOR_HELPER), MOST_PROCESSES) - 1
        )
        if count < 1:
            return self.run_tasks(tasks, kernel)
        with helpers.shared_out(kernel, self.slots - count, count) as run:
            return self.run_tasks(tasks, run)

    def map_groups(
        self, rows: Grouped, groups: int, kernel: GroupKernel, schema: pa.Schema, scratch: Place
    ) -> DataFrame:
        tasks, cores = self._groups(rows, scratch), self.spark.range(0, self.slots, 1, self.slots)
        return self.map_batches(cores, partial(_run_share, tasks, self.slots, kernel), schema)

    def run_groups(
        self,
        rows: Grouped,
        groups: int,
        kernel: Callable[[pa.Table], Answer],
        scratch: Place,
        workers: Engine,
        holds_gil: bool = False,
    ) -> list[Answer]:
        tasks = self._groups(rows, scratch)
        with workers.running():
            run = workers.run_python_tasks if holds_gil else workers.run_tasks
            return run(tasks, partial(spills.on_group, kernel))

    def keyed(
        self,
        frame: DataFrame,
        kernel: Callable[[Batches], Batches],
        schema: pa.Schema,
        scratch: Place,
    ) -> Spilled:
        """Groups go through disk: Sail's own grouping would hold them all in memory, five times."""
        scratch.mkdir(exist_ok=True)
        return Spilled.of(self.run_partitions(frame, partial(_spill, scratch, kernel)))

    def regrouped(
        self,
        rows: Grouped,
        groups: int,
        kernel: GroupKernel,
        schema: pa.Schema,
        scratch: Place,
        workers: Engine,
    ) -> Spilled:
        scratch.mkdir(exist_ok=True)
        spill = partial(_spill, scratch, kernel)
        return Spilled.of(self.run_groups(rows, groups, spill, scratch, workers))

    def _groups(self, rows: Grouped, scratch: Place) -> list[list[spills.Piece]]:
        own = rows if isinstance(rows, Spilled) else self.keyed(rows, iter, pa.schema([]), scratch)
        return own.groups

    def tasks_done(self) -> float | None:
        tasks = self._tasks
        return sum(task.done() for task in tasks) / len(tasks) if len(tasks) > self.slots else None

    def sharing(self, rows: DataFrame, keys: Sequence[str], scratch: Place) -> DataFrame:
        """Sorting the keys' hashes takes less time and memory than Sail's counting."""
        hashed = rows.dropna(subset=list(keys)).withColumn("_hash", F.xxhash64(*keys))
        hashes = np.sort(hashed.select("_hash").toArrow()[0].to_numpy())
        repeated = pa.table({"_hash": hashes[1:][hashes[1:] == hashes[:-1]]})
        if not len(repeated):
            return rows.limit(0)
        suspects = self.read(parts.write_table(scratch, repeated, False)).distinct()
        return suspects.join(hashed, "_hash").drop("_hash")

    def attach(self, rows: DataFrame, small: DataFrame, key: str = "_row") -> DataFrame:
        # Sail ignores `broadcast` and holds the left side.
        return small.join(rows, key, "right")

    def write(self, frame: DataFrame, folder: Place, compress: bool) -> Written:
        folder.mkdir()
        schema = arrow_schema(frame)
        names = self.run_partitions(frame, partial(parts.write_parts, folder, schema, compress))
        return parts.written(folder, schema, chain(*names))

    def address(self, path: Place, as_glob: bool) -> str:
        odd = MISREAD.search(str(path).removeprefix("s3:"))
        if isinstance(path, ObjectPath):
            if odd:
                raise InputError(f"{path}: with {odd[0]!r} in its path, it needs --engine spark")
            os.environ.update(objects.rust_options())
        elif odd:
            (link := temporary.new_folder() / "link").symlink_to(path, target_is_directory=True)
            return str(link)
        return str(path)


def _spill(folder: Place, kernel: Callable[[Any], Batches], rows: Any) -> list[spills.Piece]:
    return spills.spill(folder, kernel(rows))


def _run_share(
    groups: Sequence[Any], cores: int, kernel: Callable[[pa.Table], Batches], numbers: Batches
) -> Batches:
    for batch in numbers:
        for core in batch[0].to_pylist():
            for pieces in groups[core::cores]:
                yield from spills.on_group(kernel, pieces)


@cache
def shared() -> EmbeddedEngine:
    """One for the process: it outlives a job, since results are lazy DataFrames."""
    return EmbeddedEngine()
