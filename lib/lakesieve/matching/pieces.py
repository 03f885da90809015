"""Cutting a group of candidates that is too large for one task."""

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from lakesieve.matching.candidates import candidate_groups
from lakesieve.matching.ranking import RANKED_BY, best_first
from lakesieve.stages.workspace import Workspace

# These go into every piece, so that a flood of near-copies still ends with one keeper.
LEADERS = 100
FEW_ROWS = 8
CUT_REASON = "group_cut"


def bounded(
    groups: DataFrame, rows: DataFrame, bands: int, limit: int, workspace: Workspace
) -> DataFrame:
    """The groups, with `_cut` for rows of one that was cut and `_guest` for a leader's copies."""
    whole = groups.withColumns({"_cut": F.lit(False), "_guest": F.lit(False)})
    if workspace.tokens <= limit:
        return whole
    members = groups.join(rows.select("_row", "_tokens", "_nearby", "_bands", *RANKED_BY), "_row")
    sizes = members.groupBy("_group").agg(F.sum("_tokens").alias("total"))
    large = workspace.stash(sizes.where(F.col("total") > limit))
    if not large.rows:
        return whole
    pieces = _pieces(_with_kin(large.frame.join(members, "_group"), bands, workspace), limit)
    return workspace.stash(whole.join(large.frame, "_group", "anti").unionByName(pieces)).frame


def _with_kin(members: DataFrame, bands: int, workspace: Workspace) -> DataFrame:
    """Boilerplate joins a crowd by keys that many rows share. A rare key joins true duplicates,
    which get the same `kin` and so stay in one piece."""
    close = candidate_groups(members, bands, workspace, FEW_ROWS).frame
    least = F.min("_id").over(Window.partitionBy("_group")).alias("kin")
    kin = close.join(members.select("_row", "_id"), "_row").select("_row", least)
    return workspace.engine.attach(members.drop("_bands"), kin).fillna({"kin": ""})


def _pieces(members: DataFrame, limit: int) -> DataFrame:
    group = Window.partitionBy("_group")
    running = group.orderBy("kin", "_nearby", "_id").rowsBetween(Window.unboundedPreceding, 0)
    placed = members.withColumns(
        {
            "own": F.floor((F.sum("_tokens").over(running) - F.col("_tokens")) / limit),
            "leads": F.row_number().over(group.orderBy(*best_first())) <= LEADERS,
        }
    )
    every = F.sequence(F.lit(0).cast("long"), F.floor(F.col("total") / limit))
    piece = F.explode(F.when(F.col("leads"), every).otherwise(F.array("own"))).alias("piece")
    return placed.select("_row", "_group", "own", piece).select(
        "_row",
        F.xxhash64("_group", "piece").alias("_group"),
        F.lit(True).alias("_cut"),
        (F.col("piece") != F.col("own")).alias("_guest"),
    )
