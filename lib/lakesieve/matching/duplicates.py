"""Duplicates in one table: exact copies, then verified near copies, then rival answers."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakesieve.kernels.sketches import banding
from lakesieve.matching.candidates import candidate_groups
from lakesieve.matching.pieces import bounded
from lakesieve.matching.ranking import followers
from lakesieve.matching.verify import verified
from lakesieve.stages.kinds import MATCHES
from lakesieve.stages.workspace import Workspace


def duplicates(
    rows: DataFrame, threshold: float, max_group_tokens: int, workspace: Workspace
) -> DataFrame:
    workspace.announce("finding exact duplicates")
    # `_nearby` comes from other hashes than `_exact`, so together they are 128 bits.
    copies = workspace.stash(followers(rows, workspace, "_exact", "_nearby")).frame
    distinct = workspace.without(rows, copies)

    workspace.announce("finding similar rows")
    bands = banding(threshold).bands
    groups = candidate_groups(distinct, bands, workspace)
    near = workspace.engine.empty(MATCHES)
    if groups.rows:
        workspace.announce("comparing similar rows")
        pieces = bounded(groups.frame, rows, bands, max_group_tokens, workspace)
        near = verified(rows, pieces, threshold, workspace)

    found = near.unionByName(_naming_keepers(copies, near))
    return found.unionByName(_rival_answers(distinct, near, workspace))


def _naming_keepers(copies: DataFrame, near: DataFrame) -> DataFrame:
    """A copy of a row that then fell as a near duplicate names that row's keeper instead."""
    fallen = near.where(F.col("action") == "drop").select(
        F.col("_row").alias("related_row"),
        F.col("related_row").alias("keeper_row"),
        F.col("related_id").alias("keeper_id"),
        F.col("reason"),
        F.col("score"),
    )
    return copies.join(fallen, "related_row", "left").select(
        "_row",
        "_id",
        F.coalesce("reason", F.lit("exact_duplicate")).alias("reason"),
        F.lit("drop").alias("action"),
        F.coalesce("score", F.lit(1.0)).alias("score"),
        F.coalesce("keeper_row", "related_row").alias("related_row"),
        F.coalesce("keeper_id", "related_id").alias("related_id"),
        F.lit(None).cast("string").alias("detail"),
    )


def _rival_answers(rows: DataFrame, near: DataFrame, workspace: Workspace) -> DataFrame:
    asking = rows.where(F.col("_prompt").isNotNull())
    kept = workspace.without(asking, near.where(F.col("action") == "drop"))
    rivals = workspace.without(
        followers(kept, workspace, "_prompt"), near.where(F.col("action") == "review")
    )
    return rivals.withColumns(
        {
            "reason": F.lit("different_answer"),
            "action": F.lit("review"),
            "score": F.lit(1.0),
            "detail": F.lit("the same prompt has another answer"),
        }
    )
