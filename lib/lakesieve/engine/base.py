"""What jobs may ask of an engine, beyond the DataFrame calls that both run alike."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark import SparkContext
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

from lakesieve.engine import delta_log
from lakesieve.engine.delta_log import Commit
from lakesieve.errors import InputError
from lakesieve.records.columns import storable

Batches = Iterator[pa.RecordBatch]
CONNECT_MODE = "SPARK_CONNECT_MODE_ENABLED"
RAISED_IN_KERNEL = re.compile(r"^(?:lakesieve\.errors\.)?InputError: (.*)$", re.MULTILINE)


class Written(NamedTuple):
    """Parquet files on disk, with the row count that their footers give."""

    folder: Path
    schema: pa.Schema
    rows: int


class Stash(NamedTuple):
    frame: DataFrame
    rows: int


class Engine(ABC):
    name: str

    def __init__(self, spark: SparkSession, slots: int) -> None:
        self.spark, self.slots = spark, slots

    @contextmanager
    def running(self) -> Iterator[None]:
        """Point `pyspark.sql.functions` at this session, and let a kernel's InputError through."""
        _connect_mode(type(self.spark) is not SparkSession)
        try:
            yield
        except Exception as error:
            if raised := RAISED_IN_KERNEL.search(str(error)):
                raise InputError(raised[1]) from None
            raise
        finally:
            if SparkContext._active_spark_context:
                _connect_mode(False)

    def map_batches(
        self, frame: DataFrame, kernel: Callable[[Batches], Batches], schema: pa.Schema
    ) -> DataFrame:
        def run(batches: Iterable[pa.RecordBatch]) -> Batches:
            for batch in kernel(iter(batches)):
                yield _bound(batch, schema)

        return frame.mapInArrow(run, spark_schema(schema))

    def map_tasks(
        self, tasks: Sequence[Any], kernel: Callable[[Any], Batches], schema: pa.Schema
    ) -> DataFrame:
        """The batches that the kernel makes of each task."""

        def run(batches: Batches) -> Batches:
            for batch in batches:
                for number in batch[0].to_pylist():
                    yield from kernel(tasks[number])

        partitions = max(1, min(len(tasks), max(self.slots, len(tasks) // 8)))
        return self.map_batches(self.spark.range(0, len(tasks), 1, partitions), run, schema)

    def map_groups(
        self,
        frame: DataFrame,
        kernel: Callable[[pa.Table], pa.RecordBatch],
        schema: pa.Schema,
        scratch: Path,
    ) -> DataFrame:
        """Give the kernel all rows with one value of `_task`, a small number, at a time."""

        def run(table: pa.Table) -> pa.Table:
            return pa.table(_bound(kernel(table), schema))

        return frame.groupBy("_task").applyInArrow(run, spark_schema(schema))

    def attach(self, rows: DataFrame, small: DataFrame, on: str = "_row") -> DataFrame:
        """A left join that streams `rows`, however much text they hold."""
        return rows.join(small, on, "left")

    def stash(self, frame: DataFrame, folder: Path) -> Stash:
        """Compute a frame once. Neither Sail nor serverless Spark has `cache`."""
        written = self.write(frame, folder, final=False)
        return Stash(self.read(written), written.rows)

    def write(self, frame: DataFrame, folder: Path, final: bool) -> Written:
        self.write_parquet(frame, folder, final)
        rows = sum(pq.read_metadata(pa.OSFile(str(f))).num_rows for f in delta_log.parts(folder))
        return Written(folder, arrow_schema(frame), rows)

    def write_table(self, table: pa.Table, folder: Path) -> Written:
        """For a few rows that the driver holds."""
        folder.mkdir()
        with pa.OSFile(str(folder / "part-00000.parquet"), "wb") as file:
            pq.write_table(table, file)
        return Written(folder, table.schema, table.num_rows)

    def read(self, written: Written) -> DataFrame:
        if not written.rows:
            return self.empty(written.schema)
        reader = self.spark.read.schema(spark_schema(written.schema))
        return reader.parquet(self.address(written.folder, as_glob=True))

    def empty(self, schema: pa.Schema) -> DataFrame:
        return self.spark.createDataFrame(schema.empty_table(), spark_schema(schema))

    def read_delta(self, table: Path, version: int) -> DataFrame:
        reader = self.spark.read.format("delta").option("versionAsOf", version)
        return reader.load(self.address(table, as_glob=False))

    def read_catalog(self, name: str) -> tuple[DataFrame, int | None] | None:
        """A catalog's table, if there is one of that name, and its version if it is Delta."""
        return None

    def commit(self, written: Written, commit: Commit) -> None:
        delta_log.commit_files(written.folder, written.schema, commit)

    def tasks_done(self) -> float | None:
        """The share of the current `map_tasks` that is finished, where that is known."""
        return None

    @abstractmethod
    def write_parquet(self, frame: DataFrame, folder: Path, final: bool) -> None:
        """`final` files may become part of a table; the others only need to be quick."""

    @abstractmethod
    def address(self, path: Path, as_glob: bool) -> str:
        """How to spell a folder so that the engine finds that very folder."""


def spark_schema(schema: pa.Schema) -> Any:
    return from_arrow_schema(schema, prefer_timestamp_ntz=True)


def arrow_schema(frame: DataFrame) -> pa.Schema:
    return pa.schema([(f.name, storable(f.type)) for f in to_arrow_schema(frame.schema)])


def _bound(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """Engines bind a kernel's output by position, and Sail turns a wrong type into nulls."""
    return batch.select(schema.names).cast(schema)


def _connect_mode(enabled: bool) -> None:
    if enabled:
        os.environ[CONNECT_MODE] = "1"
    else:
        os.environ.pop(CONNECT_MODE, None)
