"""Which engine runs a job."""

import os

from pyspark import SparkContext
from pyspark.sql import SparkSession

from lakesieve.engine import embedded, spark
from lakesieve.engine.base import CONNECT_MODE, Engine
from lakesieve.errors import InputError


def open_engine(name: str | None, remote: str | None, session: SparkSession | None) -> Engine:
    """A given session's engine; else the one named; else Spark where it is already running."""
    if session is not None:
        if embedded.shared.cache_info().currsize and session is embedded.shared().spark:
            return embedded.shared()
        if name == "embedded":
            raise InputError("a Spark session or DataFrame cannot run on the embedded engine")
        return spark.SparkEngine(session)
    if remote:
        return spark.SparkEngine(SparkSession.builder.remote(remote).create())
    in_spark = (
        spark.is_submitted()
        or SparkContext._active_spark_context
        or "DATABRICKS_RUNTIME_VERSION" in os.environ
    )
    if name == "embedded" or not (name or in_spark):
        return embedded.shared()
    if embedded.shared.cache_info().currsize:
        os.environ.pop(CONNECT_MODE, None)
    return spark.SparkEngine(spark.session())
