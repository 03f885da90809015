"""Apache Spark with delta-spark: under spark-submit, on Databricks, or as a local session."""

import os
import re
import shutil
import sys
from pathlib import Path

import pyarrow as pa
from pyspark import SparkConf, SparkContext
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession

from lakesieve.engine import delta_log
from lakesieve.engine.base import Engine, Written
from lakesieve.engine.delta_log import Commit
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
# delta-spark writes such names only with column mapping, which `deltalake` cannot write to.
NEEDS_MAPPING = re.compile(r"[ ,;{}()\n\t=]")


class SparkEngine(Engine):
    name = "spark"

    def __init__(self, spark: SparkSession) -> None:
        # Spark Connect does not tell how many cores it has.
        context = SparkContext._active_spark_context
        super().__init__(spark, context.defaultParallelism if context else 16)

    def write_parquet(self, frame: DataFrame, folder: Path, final: bool) -> None:
        frame.write.option("compression", "snappy" if final else "none").parquet(str(folder))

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
        if any(map(_needs_mapping, written.schema)):
            super().commit(written, commit)
            return
        writer = self.read(written).write.format("delta")
        writer = writer.options(
            userMetadata=commit.note, txnAppId=delta_log.APP_ID, txnVersion=commit.serial
        )
        if not delta_log.exists(commit.table):
            writer = writer.options(**commit.properties)
        writer = writer.option("overwriteSchema" if commit.overwrite else "mergeSchema", "true")
        writer.mode("overwrite" if commit.overwrite else "append").save(str(commit.table))


def _needs_mapping(field: pa.Field) -> bool:
    children = (field.type.field(at) for at in range(field.type.num_fields))
    return bool(NEEDS_MAPPING.search(field.name)) or any(map(_needs_mapping, children))


def is_submitted() -> bool:
    return "PYSPARK_GATEWAY_PORT" in os.environ


def session() -> SparkSession:
    """The active session, or a new one with Delta. What spark-submit was told is left alone."""
    if SparkContext._active_spark_context or "DATABRICKS_RUNTIME_VERSION" in os.environ:
        return SparkSession.builder.getOrCreate()
    conf = _submitted_conf() if is_submitted() else _local_conf()
    on_one_machine = conf.get("spark.master", "local").partition("[")[0] == "local"
    for key, value in (DELTA | (PRIVATE | LOCAL if on_one_machine else {})).items():
        conf.setIfMissing(key, value)
    conf.setIfMissing("spark.log.level", "ERROR")
    return SparkSession.builder.config(conf=conf).getOrCreate()


def _submitted_conf() -> SparkConf:
    SparkContext._ensure_initialized()
    assert SparkContext._jvm
    loader = SparkContext._jvm.Thread.currentThread().getContextClassLoader()
    if loader.getResource("io/delta/sql/DeltaSparkSessionExtension.class") is None:
        raise InputError(f"Spark has no Delta: give spark-submit --packages {DELTA_PACKAGE}")
    return SparkConf()


def _local_conf() -> SparkConf:
    if not (shutil.which("java") or os.environ.get("JAVA_HOME")):
        raise InputError("--engine spark needs Java 17 or later; the default engine needs none")
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    conf = SparkConf().setAppName("lakesieve").set("spark.driver.memory", "4g")
    if folder := os.environ.get(JARS_VARIABLE):
        return conf.set("spark.jars", ",".join(map(str, sorted(Path(folder).glob("*.jar")))))
    return conf.set("spark.jars.packages", DELTA_PACKAGE)
