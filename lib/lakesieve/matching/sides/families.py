"""Families: the rows that ties connect, which have to be on one side."""

from collections import defaultdict

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakesieve.engine.parts import Batches
from lakesieve.matching.candidates import connected
from lakesieve.stages.workspace import Workspace

BRIDGES = pa.schema({"_row": pa.int64(), "related_id": pa.string(), "detail": pa.string()})
ROWS_IN_TASK = 1_000_000


def families(rows: DataFrame, ties: DataFrame, workspace: Workspace) -> DataFrame:
    """The rows, each with the number of its `family`."""
    links = workspace.stash(ties.select(F.col("_row").alias("left"), F.col("tie").alias("right")))
    if not links.rows:
        return rows.withColumn("family", F.col("_row"))
    groups = workspace.stash(connected(links, workspace).where(F.col("_row") >= 0)).frame
    joined = workspace.engine.attach(rows, groups)
    return joined.withColumn("family", F.coalesce("_group", "_row")).drop("_group")


def bridges(members: DataFrame, ties: DataFrame, workspace: Workspace) -> DataFrame:
    """The new rows that would join published rows of two sides, as `BRIDGES`."""
    sides = members.groupBy("family").agg(F.count_distinct("_side").alias("sides"))
    torn = sides.where("sides > 1").join(members, "family")
    tasks = workspace.rows // ROWS_IN_TASK + 1
    own = torn.select("family", "_row", "_id", "_place", "_side").join(ties, "_row")
    assigned = own.withColumn("_task", F.pmod(F.xxhash64("family"), F.lit(tasks)))
    return workspace.map_groups(assigned, tasks, _bridging, BRIDGES)


def _bridging(table: pa.Table) -> Batches:
    """New rows are taken in order, and each one that stays hands its side on to its ties."""
    held: dict[int, dict[str, str]] = defaultdict(dict)
    parents: dict[int, int] = {}

    def root(tie: int) -> int:
        while (parent := parents.get(tie, tie)) != tie:
            parents[tie] = parents.get(parent, parent)
            tie = parents[tie]
        return tie

    rows = table.group_by(["_row", "_id", "_place", "_side"]).aggregate([("tie", "list")])
    found = []
    for row in rows.sort_by([(n, "ascending") for n in ("_side", "_place", "_id")]).to_pylist():
        roots = sorted(set(map(root, row["tie_list"])))
        if row["_side"]:
            for tie in roots:
                held[tie].setdefault(row["_side"], row["_id"])
            continue
        touched = dict(sorted((item for tie in roots for item in held[tie].items()), reverse=True))
        if len(touched) > 1:
            joins = " and ".join(f"{name} ({side})" for side, name in touched.items())
            found.append([row["_row"], touched[min(touched)], f"it would join {joins}"])
        else:
            parents |= dict.fromkeys(roots, roots[0])
            held[roots[0]] = touched
    yield pa.record_batch(list(zip(*found, strict=True)) or [[]] * 3, schema=BRIDGES)
