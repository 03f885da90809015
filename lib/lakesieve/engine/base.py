"""What jobs may ask of an engine, beyond the DataFrame calls that both run alike."""

import os
import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

from lakesieve.engine import delta_log, parts
from lakesieve.engine.delta_log import Commit
from lakesieve.engine.parts import Batches, Written
from lakesieve.engine.spills import Spilled
from lakesieve.engine.surroundings import active_context
from lakesieve.errors import InputError
from lakesieve.records.columns import storable
from lakesieve.storage.places import Place

Answer = TypeVar("Answer")
ANSWERS = pa.schema({"answer": pa.binary()})
CONNECT_MODE = "SPARK_CONNECT_MODE_ENABLED"
# Rows with a `_task`, in the form in which an engine groups them.
Grouped = DataFrame | Spilled
GroupKernel = Callable[[pa.Table], Batches]


class Stash(NamedTuple):
    frame: DataFrame
    rows: int


class Engine(ABC):
    """`map_` methods give a DataFrame. `run_` methods bring back a small answer from each call."""

    name: str
    # Whether all tasks run on this machine, and so see its temporary folder.
    is_local: bool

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
            if active_context():
                _connect_mode(before)

    @property
    def is_connect(self) -> bool:
        return any(".connect." in kind.__module__ for kind in type(self.spark).__mro__)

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

    def stash(self, frame: DataFrame, folder: Place) -> Stash:
        """Compute a frame once. Neither Sail nor serverless Spark has `cache`."""
        written = self.write(frame, folder, compress=False)
        return Stash(self.read(written), written.rows)

    def read(self, written: Written) -> DataFrame:
        if not written.rows:
            return self.empty(written.schema)
        folder = self.address(written.folder, as_glob=True)
        reader = self.spark.read.schema(spark_schema(written.schema))
        return reader.parquet(*(f"{folder}/{part.name}" for part in written.parts))

    def empty(self, schema: pa.Schema) -> DataFrame:
        return self.spark.createDataFrame(schema.empty_table(), spark_schema(schema))

    def read_delta(self, table: Place, version: int) -> DataFrame:
        reader = self.spark.read.format("delta").option("versionAsOf", version)
        return reader.load(self.address(table, as_glob=False))

    def commit(self, written: Written, commit: Commit) -> None:
        (delta_log.commit_copy if commit.is_foreign else delta_log.commit_files)(written, commit)

    def sharing(self, rows: DataFrame, keys: Sequence[str], scratch: Place) -> DataFrame:
        """The rows whose keys are not unique. Counting spares a later sort nearly all rows."""
        repeated = rows.groupBy(*keys).count().where(F.col("count") > 1).drop("count")
        return repeated.join(rows, list(keys))

    def delete_run(self, table: Place, run_id: str) -> None:
        delta_log.delete_run(table, run_id)

    def keyed(
        self,
        frame: DataFrame,
        kernel: Callable[[Batches], Batches],
        schema: pa.Schema,
        scratch: Place,
    ) -> Grouped:
        """`map_batches`, for rows that are grouped next."""
        return self.map_batches(frame, kernel, schema)

    def regrouped(
        self,
        rows: Grouped,
        groups: int,
        kernel: GroupKernel,
        schema: pa.Schema,
        scratch: Place,
        workers: "Engine",
    ) -> Grouped:
        """`write_groups`, for rows that are grouped anew."""
        return self.read(self.write_groups(rows, groups, kernel, schema, scratch, workers))

    def write_groups(
        self,
        rows: Grouped,
        groups: int,
        kernel: GroupKernel,
        schema: pa.Schema,
        scratch: Place,
        workers: "Engine",
    ) -> Written:
        """`map_groups` for heavy kernels: it runs on the workers, which store what it gives."""
        (folder := scratch / "written").mkdir(parents=True)

        def store(group: pa.Table) -> list[str]:
            batches = (batch.select(schema.names) for batch in kernel(group))
            return parts.write_parts(folder, schema, False, batches)

        names = self.run_groups(rows, groups, store, scratch, workers)
        return parts.written(folder, schema, chain(*names))

    def run_python_tasks(
        self, tasks: Sequence[Any], kernel: Callable[[Any], Answer], are_long: bool = False
    ) -> list[Answer]:
        """`run_tasks` for tasks that mostly hold the GIL. A long one takes seconds by itself."""
        return self.run_tasks(tasks, kernel)

    def tasks_done(self) -> float | None:
        """The share of the running step that is finished, where that is known."""
        return None

    @abstractmethod
    def run_tasks(self, tasks: Sequence[Any], kernel: Callable[[Any], Answer]) -> list[Answer]:
        """The answers come in no particular order."""

    @abstractmethod
    def run_groups(
        self,
        rows: Grouped,
        groups: int,
        kernel: Callable[[pa.Table], Answer],
        scratch: Place,
        workers: "Engine",
        holds_gil: bool = False,
    ) -> list[Answer]:
        """Like `map_groups`, on the `workers` that this engine handles the keys for."""

    @abstractmethod
    def map_groups(
        self,
        rows: Grouped,
        groups: int,
        kernel: GroupKernel,
        schema: pa.Schema,
        scratch: Place,
    ) -> DataFrame:
        """Give the kernel all rows with one value of `_task` at a time. It has about `groups`."""

    @abstractmethod
    def attach(self, rows: DataFrame, small: DataFrame, key: str = "_row") -> DataFrame:
        """A left join that holds only `small` in memory."""

    @abstractmethod
    def write(self, frame: DataFrame, folder: Place, compress: bool) -> Written: ...

    @abstractmethod
    def address(self, path: Place, as_glob: bool) -> str:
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
