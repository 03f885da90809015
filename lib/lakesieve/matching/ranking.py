"""Which of two matching rows is kept."""

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from lakesieve.stages.workspace import Workspace

# Best first. A file's rows differ in `_place`; a table's share one, and go by id.
RANKING = (
    ("_published", "descending"),
    ("_merit", "descending"),
    ("_place", "ascending"),
    ("_id", "ascending"),
)
RANKED_BY = [name for name, _ in RANKING]


def best_first() -> list[Column]:
    return [F.desc(name) if order == "descending" else F.asc(name) for name, order in RANKING]


def followers(rows: DataFrame, workspace: Workspace, *keys: str) -> DataFrame:
    """Each new row that shares its keys with a better one, and the best row with those keys."""
    group = Window.partitionBy(*keys).orderBy(*best_first())
    best = F.first(F.struct("_row", "_id")).over(group).alias("best")
    led = workspace.sharing(rows, *keys).select("_row", "_id", "_published", best)
    return led.where((F.col("_row") != F.col("best._row")) & ~F.col("_published")).select(
        "_row",
        "_id",
        F.col("best._row").alias("related_row"),
        F.col("best._id").alias("related_id"),
    )
