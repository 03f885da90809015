"""The engine that needs no Java: Sail computes in this process, and `deltalake` commits."""

import atexit
import os
import shutil
import sys
import tempfile
import uuid
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame

from lakesieve.engine import parts, sail_server
from lakesieve.engine.base import ANSWERS, Answer, Engine, answers, arrow_schema, packed
from lakesieve.engine.parts import Batches, Written

# Kernels are pickled even within one process, so they reach this only by its name.
PROGRESS = {"done": 0, "total": 0}


class EmbeddedEngine(Engine):
    name = "embedded"

    def __init__(self) -> None:
        cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
        self.server, spark = sail_server.start(cores)
        super().__init__(spark, cores)
        self.links = Path(tempfile.mkdtemp(prefix="lakesieve-"))
        atexit.register(shutil.rmtree, self.links, ignore_errors=True)

    def run_tasks(self, tasks: Sequence[Any], kernel: Callable[[Any], Answer]) -> list[Answer]:
        return answers(self._map_tasks(tasks, lambda task: packed(kernel(task)), ANSWERS))

    def map_groups(
        self,
        frame: DataFrame,
        groups: int,
        kernel: Callable[[pa.Table], Batches],
        schema: pa.Schema,
        scratch: Path,
    ) -> DataFrame:
        tasks = self._spilled(frame, scratch)
        return self._map_tasks(tasks, partial(parts.on_spilled, kernel), schema)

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

    def _map_tasks(
        self, tasks: Sequence[Any], kernel: Callable[[Any], Batches], schema: pa.Schema
    ) -> DataFrame:
        """Sail would start every task at once, so there is one partition a core."""
        PROGRESS.update(done=0, total=len(tasks))
        cores = self.spark.range(0, self.slots, 1, self.slots)
        return self.map_batches(cores, partial(_run_share, tasks, self.slots, kernel), schema)

    def tasks_done(self) -> float | None:
        done, total = PROGRESS["done"], PROGRESS["total"]
        return done / total if 0 < done < total else None

    def attach(self, rows: DataFrame, small: DataFrame) -> DataFrame:
        # Sail ignores `broadcast` and holds the left side.
        return small.join(rows, "_row", "right")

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
    tasks: Sequence[Any], cores: int, kernel: Callable[[Any], Batches], numbers: Batches
) -> Batches:
    for batch in numbers:
        for core in batch[0].to_pylist():
            for task in tasks[core::cores]:
                yield from kernel(task)
                PROGRESS["done"] += 1


@cache
def shared() -> EmbeddedEngine:
    """One for the process: it outlives a job, since results are lazy DataFrames."""
    return EmbeddedEngine()
