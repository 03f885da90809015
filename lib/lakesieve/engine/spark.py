"""Apache Spark with delta-spark: under spark-submit, on Databricks, or as a local session."""

import os
import re
import shutil
import sys
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyspark import SparkConf, SparkContext
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession

from lakesieve.engine import delta_log, parts
from lakesieve.engine.base import (
    ANSWERS,
    Answer,
    Engine,
    answered,
    answers,
    arrow_schema,
    bound,
    spark_schema,
)
from lakesieve.engine.delta_log import Commit
from lakesieve.engine.parts import Batches, Written
from lakesieve.errors import InputError

DELTA_PACKAGE = "io.delta:delta-spark_4.1_2.13:4.4.1"
JARS_VARIABLE = "LAKESIEVE_SPARK_JARS"
DELTA = {
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
}
PRIVATE = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.authenticate": "true",
    "spark.ui.enabled": "false",
}
# Spark's defaults suit a cluster; on one machine each extra task is only overhead.
LOCAL = {
    "spark.sql.shuffle.partitions": str(2 * (os.cpu_count() or 1)),
    "spark.databricks.delta.snapshotPartitions": "1",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.execution.arrow.maxBytesPerBatch": str(16 << 20),
    "spark.sql.parquet.columnarReaderBatchSize": "512",
}
TASKS_IN_PARTITION = 8
COPIED_BYTES = 32 << 20
KEYS_ON_DRIVER = 500_000
# delta-spark writes such names only with column mapping, which `deltalake` cannot write to.
NEEDS_MAPPING = re.compile(r"[ ,;{}()\n\t=]")


class SparkEngine(Engine):
    name = "spark"

    def __init__(self, spark: SparkSession, owns_process: bool = False) -> None:
        self.owns_process = owns_process
        # Spark Connect does not tell how many cores it has.
        context = SparkContext._active_spark_context
        self.is_local = bool(context and _is_local(str(context.master)))
        super().__init__(spark, context.defaultParallelism if context else 16)

    @cached_property
    def has_delta(self) -> bool:
        return is_databricks() or "Delta" in (self.spark.conf.get("spark.sql.extensions", "") or "")

    def read_delta(self, table: Path, version: int) -> DataFrame:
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
        if not self.owns_process or (rows > KEYS_ON_DRIVER and not self.is_local):
            return self
        from lakesieve.engine import embedded

        return embedded.shared()

    def run_groups(
        self,
        frame: DataFrame,
        groups: int,
        kernel: Callable[[pa.Table], Answer],
        scratch: Path,
        workers: Engine,
    ) -> list[Answer]:
        mapped = self.map_groups(frame, groups, partial(answered, kernel), ANSWERS, scratch)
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
        frame: DataFrame,
        groups: int,
        kernel: Callable[[pa.Table], Batches],
        schema: pa.Schema,
        scratch: Path,
    ) -> DataFrame:
        def run(table: pa.Table) -> pa.Table:
            return pa.Table.from_batches([bound(batch, schema) for batch in kernel(table)], schema)

        # Left alone, Spark would merge partitions by their size, which says nothing of their work.
        spread = frame.repartition(groups, "_task")
        return spread.groupBy("_task").applyInArrow(run, spark_schema(schema))

    def attach(self, rows: DataFrame, small: DataFrame, key: str = "_row") -> DataFrame:
        return rows.join(small, key, "left")

    def write(self, frame: DataFrame, folder: Path, compress: bool) -> Written:
        frame.write.option("compression", "zstd" if compress else "none").parquet(str(folder))
        return parts.written(folder, arrow_schema(frame))

    def address(self, path: Path, as_glob: bool) -> str:
        return re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", str(path)) if as_glob else str(path)

    def read_catalog(self, name: str) -> tuple[DataFrame, int | None] | None:
        if not self.spark.catalog.tableExists(name):
            return None
        try:
            history = self.spark.sql(f"DESCRIBE HISTORY {name} LIMIT 1").collect()
        except AnalysisException:
            return self.spark.table(name), None
        version = history[0]["version"]
        return self.spark.read.option("versionAsOf", version).table(name), version

    def commit(self, written: Written, commit: Commit) -> None:
        """delta-spark can only commit files that it writes itself, which means a copy."""
        size = sum(file.stat().st_size for file in parts.parquet_files(written.folder))
        avoid_copy = size > COPIED_BYTES or any(map(_needs_mapping, written.schema))
        if commit.is_foreign:
            without_spark = not self.has_delta
        else:
            without_spark = (avoid_copy or not self.has_delta) and delta_log.accepts_files(
                commit.table
            )
        if without_spark:
            super().commit(written, commit)
            return
        writer = self.read(written).write.format("delta")
        writer = writer.options(
            userMetadata=commit.note, txnAppId=commit.writer, txnVersion=commit.serial
        )
        if not commit.is_foreign:
            writer = writer.options(**{} if delta_log.exists(commit.table) else commit.properties)
            writer = writer.option("overwriteSchema" if commit.overwrite else "mergeSchema", "true")
        writer.mode("overwrite" if commit.overwrite else "append").save(str(commit.table))


def _needs_mapping(field: pa.Field) -> bool:
    children = (field.type.field(at) for at in range(field.type.num_fields))
    return bool(NEEDS_MAPPING.search(field.name)) or any(map(_needs_mapping, children))


def _is_local(master: str) -> bool:
    return master.partition("[")[0] == "local"


def is_databricks() -> bool:
    return "DATABRICKS_RUNTIME_VERSION" in os.environ


def is_submitted() -> bool:
    return "PYSPARK_GATEWAY_PORT" in os.environ


def new_session() -> SparkSession:
    """A session with Delta. Whatever spark-submit was told is left alone."""
    conf = _submitted_conf() if is_submitted() else _local_conf()
    on_one_machine = _is_local(conf.get("spark.master", "local"))
    for key, value in (PRIVATE | LOCAL if on_one_machine else {}).items():
        conf.setIfMissing(key, value)
    if on_one_machine:
        conf.setIfMissing("spark.python.daemon.module", "lakesieve.engine.daemon")
    conf.setIfMissing("spark.log.level", "ERROR")
    return SparkSession.builder.config(conf=conf).getOrCreate()


def _submitted_conf() -> SparkConf:
    SparkContext._ensure_initialized()
    assert SparkContext._jvm
    loader = SparkContext._jvm.Thread.currentThread().getContextClassLoader()
    conf = SparkConf()
    # `--packages` offers each jar to Python too, where searching them slows every import and task.
    offered = (conf.get("spark.submit.pyFiles") or "").split(",")
    conf.set("spark.submit.pyFiles", ",".join(f for f in offered if not f.endswith(".jar")))
    if loader.getResource("io/delta/sql/DeltaSparkSessionExtension.class"):
        for key, value in DELTA.items():
            conf.setIfMissing(key, value)
    return conf


def _local_conf() -> SparkConf:
    if not (shutil.which("java") or os.environ.get("JAVA_HOME")):
        raise InputError("--engine spark needs Java 17 or later; the default engine needs none")
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    conf = SparkConf().setAppName("lakesieve").set("spark.driver.memory", "4g")
    # The heavy work is in Python, so the JVM's slower, optimising compiler never pays back.
    conf.set(
        "spark.driver.extraJavaOptions", "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=240m"
    )
    return conf.setAll(list((DELTA | delta_jars()).items()))


def delta_jars() -> dict[str, str]:
    """From Maven Central, or from a folder where that cannot be reached."""
    if folder := os.environ.get(JARS_VARIABLE):
        return {"spark.jars": ",".join(map(str, sorted(Path(folder).resolve().glob("*.jar"))))}
    return {"spark.jars.packages": DELTA_PACKAGE}
