"""Tables by name, in Spark's catalog."""

import re

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession

from lakesieve.engine.base import Engine, quoted
from lakesieve.errors import InputError
from lakesieve.storage.places import Place, place_of

NAME = re.compile(r"\w+(\.\w+){0,2}", re.ASCII)


def read(engine: Engine, name: str, version: int | None) -> tuple[DataFrame, int | None] | None:
    """The table, if there is one of that name, and the version that is read if it is Delta."""
    spark = engine.spark
    if engine.name != "spark" or not spark.catalog.tableExists(name):
        return None
    try:
        latest = spark.sql(f"DESCRIBE HISTORY {_spelt(name)} LIMIT 1").collect()[0]["version"]
    except AnalysisException:
        if version is None:
            return spark.table(name), None
        raise InputError(f"{name} is not a Delta table, so it has no versions") from None
    version = latest if version is None else version
    try:
        frame = spark.read.option("versionAsOf", version).table(name)
        return frame.toDF(*frame.columns), version
    except AnalysisException as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"cannot read {name} at version {version}: {cause}") from None


def location(spark: SparkSession, name: str) -> Place | None:
    if not spark.catalog.tableExists(name):
        return None
    try:
        found = spark.sql(f"DESCRIBE DETAIL {_spelt(name)}").collect()[0]["location"]
    except AnalysisException:
        raise InputError(f"{name} is in the catalog, but is not a Delta table") from None
    # Some versions give a URI, and others a path that only starts like one.
    literal = place_of(found.replace("%", "%25"))
    return (literal if literal.exists() else place_of(found)).resolve()


def require_free(engine: Engine, schema: str, tables: dict[str, Place]) -> None:
    """Before a run, so that it does not publish and then find the names taken."""
    if engine.name != "spark":
        raise InputError("--catalog-schema needs Spark: the embedded engine has no catalog")
    if not engine.spark.catalog.databaseExists(schema):
        raise InputError(f"the catalog has no schema {schema}")
    for name, path in tables.items():
        if (held := location(engine.spark, f"{schema}.{name}")) not in (None, path):
            raise InputError(f"{schema}.{name} is already the name of {held}")


def register(engine: Engine, schema: str, tables: dict[str, Place]) -> None:
    for name, path in tables.items():
        if not engine.spark.catalog.tableExists(whole := f"{schema}.{name}"):
            engine.spark.catalog.createTable(whole, engine.address(path, as_glob=False), "delta")


def _spelt(name: str) -> str:
    return ".".join(map(quoted, name.split(".")))
