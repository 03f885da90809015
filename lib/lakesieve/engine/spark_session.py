"""Starting an Apache Spark session with Delta."""

import os
import shutil
import sys
from pathlib import Path

import pyspark
from pyspark.sql import SparkSession

from lakesieve.engine.surroundings import is_local, is_submitted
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


def new_session() -> SparkSession:
    """A session with Delta. Whatever spark-submit was told is left alone."""
    conf = _submitted_conf() if is_submitted() else _local_conf()
    on_one_machine = is_local(conf.get("spark.master", "local"))
    for key, value in (PRIVATE | LOCAL if on_one_machine else {}).items():
        conf.setIfMissing(key, value)
    if on_one_machine:
        conf.setIfMissing("spark.python.daemon.module", "lakesieve.engine.daemon")
    conf.setIfMissing("spark.log.level", "ERROR")
    return SparkSession.builder.config(conf=conf).getOrCreate()


def _submitted_conf() -> "pyspark.SparkConf":
    pyspark.SparkContext._ensure_initialized()
    assert pyspark.SparkContext._jvm
    loader = pyspark.SparkContext._jvm.Thread.currentThread().getContextClassLoader()
    conf = pyspark.SparkConf()
    # `--packages` offers each jar to Python too, where searching them slows every import and task.
    offered = (conf.get("spark.submit.pyFiles") or "").split(",")
    conf.set("spark.submit.pyFiles", ",".join(f for f in offered if not f.endswith(".jar")))
    if loader.getResource("io/delta/sql/DeltaSparkSessionExtension.class"):
        for key, value in DELTA.items():
            conf.setIfMissing(key, value)
    return conf


def _local_conf() -> "pyspark.SparkConf":
    if not (shutil.which("java") or os.environ.get("JAVA_HOME")):
        raise InputError("--engine spark needs Java 17 or later; the default engine needs none")
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    conf = pyspark.SparkConf().setAppName("lakesieve").set("spark.driver.memory", "4g")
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
