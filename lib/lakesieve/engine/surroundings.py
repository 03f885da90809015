"""What kind of Spark, if any, this process runs in."""

import os
import sys
from typing import Any


def is_databricks() -> bool:
    return "DATABRICKS_RUNTIME_VERSION" in os.environ


def is_submitted() -> bool:
    return "PYSPARK_GATEWAY_PORT" in os.environ


def active_context() -> Any:
    """Without importing it: a Spark Connect client may come with no `SparkContext`."""
    module = sys.modules.get("pyspark.core.context")
    return module and module.SparkContext._active_spark_context


def is_local(master: str) -> bool:
    return master.partition("[")[0] == "local"
