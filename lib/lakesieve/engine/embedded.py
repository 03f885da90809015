"""The engine that needs no Java: Sail computes in this process, and `deltalake` commits."""

import atexit
import os
import shutil
import sys
import tempfile
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame

from lakesieve.engine import parts, sail_server
from lakesieve.engine.base import Answer, Engine, arrow_schema
from lakesieve.engine.parts import Batches, Written


class EmbeddedEngine(Engine):
    name = "embedded"

    def __init__(self) -> None:
        cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
        self.server, spark = sail_server.start(cores)
        super().__init__(spark, cores)
        self._tasks: list[Future[Any]] = []
        self.links = Path(tempfile.mkdtemp(prefix="lakesieve-"))
        atexit.register(shutil.rmtree, self.links, ignore_errors=True)

    def run_tasks(self, tasks: Sequence[Any], kernel: Callable[[Any], Answer]) -> list[Answer]:
        """Plain threads: Sail would start every task at once, and outlive one that fails."""
        pool = ThreadPoolExecutor(self.slots)
        try:
            self._tasks = [pool.submit(kernel, task) for task in tasks]
            return [task.result() for task in self._tasks]
        finally:
            self._tasks = []
            pool.shutdown(wait=False, cancel_futures=True)

    def map_groups(
        self,
        frame: DataFrame,
        groups: int,
        kernel: Callable[[pa.Table], Batches],
        schema: pa.Schema,
        scratch: Path,
    ) -> DataFrame:
        tasks, cores = self._spilled(frame, scratch), self.spark.range(0, self.slots, 1, self.slots)
        return self.map_batches(cores, partial(_run_share, tasks, self.slots, kernel), schema)

    def run_groups(
        self,
        frame: DataFrame,
        groups: int,
        kernel: Callable[[pa.Table], Answer],
        scratch: Path,
        workers: Engine,
    ) -> list[Answer]:
        tasks = self._spilled(frame, scratch)
        with workers.running():
            return workers.run_tasks(tasks, partial(parts.on_spilled, kernel))

    def _spilled(self, frame: DataFrame, scratch: Path) -> list[list[tuple[str, int]]]:
        """Groups go through disk: Sail's own grouping would hold them all in memory, five times."""
        scratch.mkdir()
        places: dict[int, list[tuple[str, int]]] = {}
        for task, file, batch in chain(*self.run_partitions(frame, partial(parts.spill, scratch))):
            places.setdefault(task, []).append((file, batch))
        return [places[task] for task in sorted(places)]

    def tasks_done(self) -> float | None:
        tasks = self._tasks
        return sum(task.done() for task in tasks) / len(tasks) if len(tasks) > self.slots else None

    def attach(self, rows: DataFrame, small: DataFrame, key: str = "_row") -> DataFrame:
        # Sail ignores `broadcast` and holds the left side.
        return small.join(rows, key, "right")

    def write(self, frame: DataFrame, folder: Path, compress: bool) -> Written:
        folder.mkdir()
        schema = arrow_schema(frame)
        self.run_partitions(frame, partial(parts.write_parts, folder, schema, compress))
        return parts.written(folder, schema)

    def address(self, path: Path, as_glob: bool) -> str:
        """Through a link: Sail misreads a space, `%`, `[` or a non-ASCII letter in a path."""
        link = self.links / uuid.uuid4().hex
        link.symlink_to(path, target_is_directory=True)
        return f"{link}/"


def _run_share(
    groups: Sequence[Any], cores: int, kernel: Callable[[pa.Table], Batches], numbers: Batches
) -> Batches:
    for batch in numbers:
        for core in batch[0].to_pylist():
            for places in groups[core::cores]:
                yield from parts.on_spilled(kernel, places)


@cache
def shared() -> EmbeddedEngine:
    """One for the process: it outlives a job, since results are lazy DataFrames."""
    return EmbeddedEngine()
