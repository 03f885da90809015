"""What jobs may ask of an engine, beyond the DataFrame calls that both run alike."""

import os
import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa
from pyspark import SparkContext
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

from lakesieve.engine import delta_log
from lakesieve.engine.delta_log import Commit
from lakesieve.engine.parts import Batches, Written
from lakesieve.errors import InputError
from lakesieve.records.columns import storable

Answer = TypeVar("Answer")
ANSWERS = pa.schema({"answer": pa.binary()})
CONNECT_MODE = "SPARK_CONNECT_MODE_ENABLED"


class Stash(NamedTuple):
    frame: DataFrame
    rows: int


class Engine(ABC):
    """`map_` methods give a DataFrame. `run_` methods bring back a small answer from each call."""

    name: str

    def __init__(self, spark: SparkSession, slots: int) -> None:
        self.spark, self.slots = spark, slots

    @contextmanager
    def running(self) -> Iterator[None]:
        """Point `pyspark.sql.functions` at this session."""
        before = CONNECT_MODE in os.environ
        _connect_mode(self.is_connect)
        try:
            yield
        finally:
            # With no JVM session to go back to, the mode stays, for use on the results.
            if SparkContext._active_spark_context:
                _connect_mode(before)

    @property
    def is_connect(self) -> bool:
        return type(self.spark) is not SparkSession

    def for_keys(self, rows: int) -> "Engine":
        """The engine that should join and group the keys of this many rows."""
        return self

    def map_batches(
        self, frame: DataFrame, kernel: Callable[[Batches], Batches], schema: pa.Schema
    ) -> DataFrame:
        def run(batches: Iterable[pa.RecordBatch]) -> Batches:
            for batch in kernel(iter(batches)):
                yield bound(batch, schema)

        return frame.mapInArrow(run, spark_schema(schema))

    def run_partitions(self, frame: DataFrame, kernel: Callable[[Batches], Answer]) -> list[Answer]:
        return answers(self.map_batches(frame, partial(answered, kernel), ANSWERS))

    def stash(self, frame: DataFrame, folder: Path) -> Stash:
        """Compute a frame once. Neither Sail nor serverless Spark has `cache`."""
        written = self.write(frame, folder, compress=False)
        return Stash(self.read(written), written.rows)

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
        (delta_log.commit_copy if commit.is_foreign else delta_log.commit_files)(written, commit)

    def tasks_done(self) -> float | None:
        """The share of the running step that is finished, where that is known."""
        return None

    @abstractmethod
    def run_tasks(self, tasks: Sequence[Any], kernel: Callable[[Any], Answer]) -> list[Answer]:
        """The answers come in no particular order."""

    @abstractmethod
    def run_groups(
        self,
        frame: DataFrame,
        groups: int,
        kernel: Callable[[pa.Table], Answer],
        scratch: Path,
        workers: "Engine",
    ) -> list[Answer]:
        """Like `map_groups`, on the `workers` that this engine handles the keys for."""

    @abstractmethod
    def map_groups(
        self,
        frame: DataFrame,
        groups: int,
        kernel: Callable[[pa.Table], Batches],
        schema: pa.Schema,
        scratch: Path,
    ) -> DataFrame:
        """Give the kernel all rows with one value of `_task` at a time. It has about `groups`."""

    @abstractmethod
    def attach(self, rows: DataFrame, small: DataFrame, key: str = "_row") -> DataFrame:
        """A left join that holds only `small` in memory."""

    @abstractmethod
    def write(self, frame: DataFrame, folder: Path, compress: bool) -> Written: ...

    @abstractmethod
    def address(self, path: Path, as_glob: bool) -> str:
        """How to spell a folder so that the engine finds that very folder."""


def quoted(name: str) -> str:
    """A column's name, with no dot or backtick taken for syntax."""
    return "`" + name.replace("`", "``") + "`"


def spark_schema(schema: pa.Schema) -> Any:
    return from_arrow_schema(schema, prefer_timestamp_ntz=True)


def arrow_schema(frame: DataFrame) -> pa.Schema:
    return pa.schema([(f.name, storable(f.type)) for f in to_arrow_schema(frame.schema)])


def bound(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """Engines bind a kernel's output by position, and Sail turns a wrong type into nulls."""
    return batch.select(schema.names).cast(schema)


def answered(kernel: Callable[[Any], Any], argument: Any) -> Batches:
    """Bad input comes back as an answer: an engine would retry it and bury it in a traceback."""
    try:
        answer = kernel(argument)
    except InputError as error:
        answer = error
    yield pa.record_batch([[pickle.dumps(answer)]], schema=ANSWERS)


def answers(frame: DataFrame) -> list[Any]:
    found = [pickle.loads(row[0]) for row in frame.collect()]
    for answer in found:
        if isinstance(answer, InputError):
            raise answer
    return found


def _connect_mode(enabled: bool) -> None:
    if enabled:
        os.environ[CONNECT_MODE] = "1"
    else:
        os.environ.pop(CONNECT_MODE, None)
