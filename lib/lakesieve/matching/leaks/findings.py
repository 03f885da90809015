"""From what the rows matched to findings, and to what became of each item."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from lakesieve.lake.tables import REFERENCE_ITEMS
from lakesieve.matching.leaks.reasons import DOUBTFUL, SURE
from lakesieve.stages.kinds import MATCHES, Matched
from lakesieve.stages.workspace import Workspace

SHARED_GROUP, LATE, NO_TIME = "shared_group", "late", "no_time"
LEAK = pa.struct(
    {"key": pa.int64(), "reason": pa.string(), "score": pa.float64(), "passage": pa.string()}
)
SEEN = pa.schema([("_row", pa.int64()), ("_id", pa.string()), *LEAK])
# A removed row is put down to the first of these that it has.
PRIORITY = (*SURE, SHARED_GROUP, LATE, *DOUBTFUL, NO_TIME)
# An item takes the first status that a row gives it.
STATUSES = {"leaked": SURE, "shared_group": (SHARED_GROUP,), "doubtful": DOUBTFUL}


def matched(
    rows: DataFrame,
    items: DataFrame,
    names: Sequence[str],
    dropped: Sequence[str],
    workspace: Workspace,
    more: DataFrame | None,
) -> Matched:
    """`dropped` are the reasons that remove a row. `more` are leaks that were `SEEN` otherwise."""
    leaks = workspace.stash(_leaks(rows, items, bool(workspace.options.group), more)).frame
    statuses = workspace.stash(_statuses(leaks, items, names)).frame
    state: Counter[Any] = Counter()
    for name, status, count in statuses.groupBy("reference", "status").count().collect():
        state["items", name, status] = count
    for number, reasons, count in _rows_by_reasons(leaks).collect():
        state["rows", None if number is None else names[number], frozenset(reasons)] += count
    tables = {REFERENCE_ITEMS.name: statuses} if names else {}
    return Matched(_findings(leaks, dropped), state, tables=tables)


def _keyed(items: DataFrame, with_groups: bool) -> DataFrame:
    """Each item once for each thing that a row can have in common with it."""
    keys = F.array(F.col("_item").cast("string"))
    return items.withColumn("key", F.explode(F.concat(keys, "_groups") if with_groups else keys))


def _leaks(
    rows: DataFrame, items: DataFrame, with_groups: bool, more: DataFrame | None
) -> DataFrame:
    found = rows.select("_row", "_id", F.explode("_leaks").alias("leak"))
    found = found.select("_row", "_id", "leak.*")
    if more is not None:
        sure = found.where(F.col("reason").isin(*SURE)).select("_row")
        new = more.join(found.select("_row", "key"), ["_row", "key"], "anti").join(
            sure, "_row", "anti"
        )
        found = found.unionByName(new)
    found = found.withColumn("key", F.col("key").cast("string"))
    by_item, by_time = found.where(F.col("key").isNotNull()), found.where(F.col("key").isNull())
    if with_groups:
        own = rows.select("_row", "_id", F.explode("_groups").alias("key"))
        fixed = {"reason": F.lit(SHARED_GROUP), "score": F.lit(1.0), "passage": F.col("key")}
        by_item = by_item.unionByName(own.withColumns(fixed))
    order = Window.partitionBy("reference", "key").orderBy("_place", "_id")
    wanted = by_item.select("key").distinct().join(_keyed(items, with_groups), "key")
    firsts = wanted.withColumn("turn", F.row_number().over(order)).where("turn = 1")
    named = firsts.select("key", "reference", F.col("_id").alias("related_id"), "_source")
    unnamed = {"reference": "long", "related_id": "string", "_source": "string"}
    by_time = by_time.withColumns({name: F.lit(None).cast(t) for name, t in unnamed.items()})
    return named.join(by_item, "key").unionByName(by_time)


def _rank(groups: Sequence[Sequence[str]]) -> Column:
    rank = F.lit(len(groups))
    for at, reasons in enumerate(groups):
        rank = F.when(F.col("reason").isin(*reasons), at).otherwise(rank)
    return rank


def _findings(leaks: DataFrame, dropped: Sequence[str]) -> DataFrame:
    """A row that repeats several items is removed for one, and marked for the others."""
    order: list[Column | str] = [
        F.desc("drops"),
        _rank([[r] for r in PRIORITY]),
        F.desc("score"),
        "_source",
        "related_id",
    ]
    own = leaks.withColumn("drops", F.col("reason").isin(*dropped))
    first = F.row_number().over(Window.partitionBy("_row").orderBy(*order, "key")) == 1
    columns = {
        "action": F.when(first & F.col("drops"), "drop").otherwise("review"),
        "related_row": F.lit(None).cast("long"),
        "detail": F.concat_ws(" | ", "_source", "passage"),
    }
    return own.withColumns(columns).select(*MATCHES.names)


def _statuses(leaks: DataFrame, items: DataFrame, names: Sequence[str]) -> DataFrame:
    by_key = leaks.groupBy("reference", "key").agg(
        F.min(_rank(list(STATUSES.values()))).alias("rank"), F.count("*").alias("rows")
    )
    joined = by_key.join(_keyed(items, True), ["reference", "key"], "right")
    own = joined.groupBy("reference", "_id", "_source", "question").agg(
        F.coalesce(F.min("rank"), F.lit(len(STATUSES))).alias("rank"),
        F.coalesce(F.max("rows"), F.lit(0).cast("long")).alias("rows"),
    )
    return own.withColumns(
        {
            "status": _nth([*STATUSES, "clean"], "rank"),
            "reference": _nth(names or [""], "reference"),
        }
    )


def _nth(values: Sequence[str], column: str) -> Column:
    return F.element_at(F.array(*map(F.lit, values)), (F.col(column) + 1).cast("int"))


def _rows_by_reasons(leaks: DataFrame) -> DataFrame:
    """How many rows have each set of reasons: for each reference, and with no reference for all."""
    own = leaks.select("reference", "_row", "reason")
    both = own.where(F.col("reference").isNotNull()).union(
        own.withColumn("reference", F.lit(None).cast("long"))
    )
    sets = both.groupBy("reference", "_row").agg(F.collect_set("reason").alias("reasons"))
    return sets.groupBy("reference", F.array_sort("reasons")).count()
