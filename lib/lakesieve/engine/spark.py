"""Apache Spark with delta-spark: under spark-submit, on Databricks, or as a local session."""

import re
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from importlib.util import find_spec
from itertools import chain
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from lakesieve.engine import delta_log, parts
from lakesieve.engine.base import (
    ANSWERS,
    Answer,
    Engine,
    Grouped,
    GroupKernel,
    answered,
    answers,
    arrow_schema,
    bound,
    quoted,
    spark_schema,
)
from lakesieve.engine.delta_log import Commit
from lakesieve.engine.parts import Batches, Written
from lakesieve.engine.spark_session import DELTA_PACKAGE
from lakesieve.engine.surroundings import active_context, is_databricks, is_local
from lakesieve.errors import InputError
from lakesieve.storage.objects import ObjectPath
from lakesieve.storage.places import Place

TASKS_IN_PARTITION = 8
COPIED_BYTES = 32 << 20
KEYS_ON_DRIVER, KEYS_SETTING = 500_000, "spark.lakesieve.rowsJoinedOnDriver"
# delta-spark writes such names only with column mapping, which `deltalake` cannot write to.
NEEDS_MAPPING = re.compile(r"[ ,;{}()\n\t=]")


class SparkEngine(Engine):
    name = "spark"

    def __init__(self, spark: SparkSession, owns_process: bool = False) -> None:
        self.spark, self.owns_process = spark, owns_process
        # Spark Connect does not tell how many cores it has.
        context = None if self.is_connect else active_context()
        self.is_local = bool(context and is_local(str(context.master)))
        super().__init__(spark, context.defaultParallelism if context else 16)

    @cached_property
    def has_delta(self) -> bool:
        return is_databricks() or "Delta" in (self.spark.conf.get("spark.sql.extensions", "") or "")

    def read_delta(self, table: Place, version: int) -> DataFrame:
        if not self.has_delta:
            raise InputError(
                f"reading {table} needs delta-spark: give spark-submit --packages {DELTA_PACKAGE}, "
                "or the session that package and Delta's extension"
            )
        return super().read_delta(table, version)

    def for_keys(self, rows: int) -> Engine:
        """Spark takes a second or two for each join, however small. So, much as it broadcasts a
        small table, few keys are joined on the driver, and so are any number where that is the
        only machine. Text stays on the executors."""
        if not self.owns_process or rows >= self._keys_on_driver:
            return self
        from lakesieve.engine import embedded

        return embedded.shared()

    @cached_property
    def _keys_on_driver(self) -> float:
        usual = "inf" if self.is_local else str(KEYS_ON_DRIVER)
        given = self.spark.conf.get(KEYS_SETTING, usual) or usual
        return float(given) if find_spec("pysail") else 0

    def run_groups(
        self,
        rows: Grouped,
        groups: int,
        kernel: Callable[[pa.Table], Answer],
        scratch: Place,
        workers: Engine,
        holds_gil: bool = False,
    ) -> list[Answer]:
        mapped = self.map_groups(rows, groups, partial(answered, kernel), ANSWERS, scratch)
        return answers(mapped)

    def run_tasks(self, tasks: Sequence[Any], kernel: Callable[[Any], Answer]) -> list[Answer]:
        def run(numbers: Batches) -> list[Answer]:
            return [kernel(tasks[n]) for batch in numbers for n in batch[0].to_pylist()]

        partitions = max(1, min(len(tasks), max(self.slots, len(tasks) // TASKS_IN_PARTITION)))
        return list(
            chain(*self.run_partitions(self.spark.range(0, len(tasks), 1, partitions), run))
        )

    def map_groups(
        self,
        rows: Grouped,
        groups: int,
        kernel: GroupKernel,
        schema: pa.Schema,
        scratch: Place,
    ) -> DataFrame:
        def run(table: pa.Table) -> pa.Table:
            return pa.Table.from_batches([bound(batch, schema) for batch in kernel(table)], schema)

        # Left alone, Spark would merge partitions by their size, which says nothing of their work.
        assert isinstance(rows, DataFrame)
        spread = rows.repartition(groups, "_task")
        return spread.groupBy("_task").applyInArrow(run, spark_schema(schema))

    def attach(self, rows: DataFrame, small: DataFrame, key: str = "_row") -> DataFrame:
        return rows.join(small, key, "left")

    def write(self, frame: DataFrame, folder: Place, compress: bool) -> Written:
        writer = frame.write.option("compression", "zstd" if compress else "none")
        writer.parquet(self.address(folder, as_glob=False))
        names = (file.name for file in folder.glob("part-*.parquet"))
        return parts.written(folder, arrow_schema(frame), names)

    def address(self, path: Place, as_glob: bool) -> str:
        """With its scheme, since a cluster's default file system may be HDFS."""
        if is_databricks():
            spelt = str(path)
        else:
            spelt = f"s3a://{path.address}" if isinstance(path, ObjectPath) else f"file:{path}"
        return re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", spelt) if as_glob else spelt

    def commit(self, written: Written, commit: Commit) -> None:
        if not self._commits(written, commit):
            super().commit(written, commit)
            return
        writer = self.read(written).write.format("delta")
        writer = writer.options(
            userMetadata=commit.note, txnAppId=commit.writer, txnVersion=commit.serial
        )
        if not commit.is_foreign:
            properties = commit.properties | {"delta.enableDeletionVectors": "false"}
            writer = writer.options(**{} if delta_log.exists(commit.table) else properties)
            writer = writer.option("overwriteSchema" if commit.overwrite else "mergeSchema", "true")
        writer = writer.mode("overwrite" if commit.overwrite else "append")
        writer.save(self.address(commit.table, as_glob=False))

    def _commits(self, written: Written, commit: Commit) -> bool:
        """delta-spark can only commit files that it writes itself, which means a copy. But
        `deltalake` commits with a hard link, which a Databricks volume does not have."""
        if is_databricks() or commit.is_foreign or not self.has_delta:
            return self.has_delta
        is_small = sum(part.size for part in written.parts) <= COPIED_BYTES
        is_worth_it = commit.is_data and is_small and not any(map(_needs_mapping, written.schema))
        return is_worth_it or not delta_log.accepts_files(commit.table)

    def delete_run(self, table: Place, run_id: str) -> None:
        if not is_databricks():
            super().delete_run(table, run_id)
            return
        name = quoted(self.address(table, as_glob=False))
        self.spark.sql(f"DELETE FROM delta.{name} WHERE run_id = ?", [run_id]).collect()


def _needs_mapping(field: pa.Field) -> bool:
    children = (field.type.field(at) for at in range(field.type.num_fields))
    return bool(NEEDS_MAPPING.search(field.name)) or any(map(_needs_mapping, children))
