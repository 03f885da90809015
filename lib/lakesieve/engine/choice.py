"""Which engine runs a job."""

import os
import sys

from pyspark.sql import SparkSession

from lakesieve.engine import spark, spark_session
from lakesieve.engine.base import CONNECT_MODE, Engine
from lakesieve.engine.surroundings import active_context, is_databricks, is_submitted
from lakesieve.errors import InputError


def open_engine(name: str | None, remote: str | None, session: SparkSession | None) -> Engine:
    """A given session's engine; else the one named; else Spark where it is already running."""
    if session is not None:
        if (started := _embedded_if_started()) and session is started.spark:
            return started
        if name == "embedded":
            raise InputError("a Spark session or DataFrame cannot run on the embedded engine")
        return spark.SparkEngine(session)
    if remote:
        return spark.SparkEngine(SparkSession.builder.remote(remote).create())
    running = active_context() or is_databricks()
    if name == "embedded" or not (name or running or is_submitted()):
        from lakesieve.engine import embedded

        return embedded.shared()
    if _embedded_if_started():
        os.environ.pop(CONNECT_MODE, None)
    if running:
        return spark.SparkEngine(SparkSession.builder.getOrCreate())
    return spark.SparkEngine(spark_session.new_session(), owns_process=True)


def _embedded_if_started() -> Engine | None:
    """Without importing it: Databricks has no Sail."""
    module = sys.modules.get("lakesieve.engine.embedded")
    return module.shared() if module and module.shared.cache_info().currsize else None
