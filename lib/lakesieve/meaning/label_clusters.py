"""Labels that disagree with nearly all others in their cluster."""

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from lakesieve.meaning.topics import clustered
from lakesieve.stages.kinds import SUGGESTED, marked
from lakesieve.stages.workspace import Workspace

REASON = "unlike_its_cluster"
LEAST_ROWS, LEAST_SHARE = 20, 0.9


def dissenters(rows: DataFrame, vectors: DataFrame, workspace: Workspace) -> DataFrame:
    """Of rows with a `_given` label, as `MATCHES`."""
    keys = rows.select("_row", "_id", "_given", "_published")
    own = keys.join(vectors, "_row")
    placed = keys.join(clustered(own, own.count(), None, workspace).places, "_row")
    counts = placed.groupBy("cluster", "_given").count()
    counts = counts.withColumn("size", F.sum("count").over(Window.partitionBy("cluster")))
    score = F.round(F.col("count") / F.col("size"), 4).alias("score")
    usual = counts.where(F.col("size") >= LEAST_ROWS).select(
        "cluster", F.col("_given").alias("usual"), score
    )
    others = (
        usual.where(F.col("score") >= LEAST_SHARE).join(placed, "cluster").where("_given != usual")
    )
    return marked(
        others.withColumn("detail", F.concat(F.lit(SUGGESTED), "usual")), REASON, "review"
    )
