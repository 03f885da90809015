"""Which of two matching rows is kept."""

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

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


def sharing(rows: DataFrame, *keys: str) -> DataFrame:
    """The rows whose keys are not unique. Counting first spares a later sort nearly all rows."""
    repeated = rows.groupBy(*keys).count().where(F.col("count") > 1).drop("count")
    return repeated.join(rows, list(keys))


def followers(rows: DataFrame, *keys: str) -> DataFrame:
    """Each new row that shares its keys with a better one, and the best row with those keys."""
    group = Window.partitionBy(*keys).orderBy(*best_first())
    led = sharing(rows, *keys).select(
        "_row",
        "_id",
        "_published",
        F.row_number().over(group).alias("rank"),
        F.first("_row").over(group).alias("related_row"),
        F.first("_id").over(group).alias("related_id"),
    )
    return led.where((F.col("rank") > 1) & ~F.col("_published")).drop("rank", "_published")
