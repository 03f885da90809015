"""Making ids unique, and recognising rows that a lake already holds."""

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from lakesieve.errors import InputError
from lakesieve.stages.kinds import SETTLED
from lakesieve.stages.workspace import Workspace


def with_unique_ids(rows: DataFrame, carried: bool, workspace: Workspace) -> DataFrame:
    """A record's second occurrence gets `-2` after its hash. The user's own ids must not repeat.

    Ids that are `carried` over from lakes may end like that already, so they are checked again.
    """
    same = Window.partitionBy("_id").orderBy("_place", "_row")
    new = rows.where(~F.col("_published"))
    own = workspace.sharing(new.select("_row", "_id", "_place", "_unread"), "_id")
    numbered = own.withColumn("turn", F.row_number().over(same)).where(F.col("turn") > 1)
    repeats = workspace.stash(numbered)
    if not repeats.rows:
        return rows
    if name := workspace.options.id:
        for repeat in repeats.frame.where(~F.col("_unread")).orderBy("_place", "_id").take(1):
            raise InputError(f"the id column {name!r} repeats the value {repeat['_id'][:100]!r}")
    marked = workspace.engine.attach(rows, repeats.frame.select("_row", "turn"))
    renamed = marked.withColumn("_id", F.concat_ws("-", "_id", F.col("turn").cast("string")))
    renamed = renamed.drop("turn")
    return with_unique_ids(renamed, carried, workspace) if carried else renamed


def without_known(rows: DataFrame, workspace: Workspace) -> tuple[DataFrame, int]:
    """Leave out, and count, the new rows whose id is published."""
    held = rows.where("_published").select("_id", F.col("_digest").alias("held"))
    # A reviewer's correction of a resent row may be yet to reach the published one.
    digest = (
        F.when(~F.col(SETTLED), F.col("_digest")) if SETTLED in rows.columns else F.col("_digest")
    )
    new = rows.where(~F.col("_published")).select("_row", "_id", digest.alias("_digest"))
    known = workspace.stash(new.join(held, "_id"))
    if not known.rows:
        return rows, 0
    if workspace.options.id:
        for row in known.frame.where(F.col("_digest") != F.col("held")).orderBy("_id").take(1):
            raise InputError(f"the lake holds the id {row['_id'][:100]!r} with other content")
    return workspace.without(rows, known.frame), known.rows
