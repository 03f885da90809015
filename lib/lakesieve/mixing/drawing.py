"""How many copies of each row a mix gets. Rows stand in the order of a seeded hash of their ids."""

from collections.abc import Sequence

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from lakesieve.stages.workspace import Workspace

# Each part is cut into 2^LOT_BITS lots, so that no task has to sort a whole source.
LOT_BITS = 8


def shuffled(rows: DataFrame, seed: int) -> DataFrame:
    return rows.withColumn("_draw", F.xxhash64("_id", F.lit(str(seed))))


def best(rows: DataFrame, count: int) -> DataFrame:
    """Ties are broken by the draw."""
    return rows.orderBy(F.desc("_reward"), "_draw", "_id").limit(count)


def with_running_total(
    rows: DataFrame, amount: str, part: Sequence[str], workspace: Workspace
) -> DataFrame:
    """`_before`: the amount in the rows of its part that stand before it."""
    rows = rows.withColumn("_lot", F.shiftright("_draw", 64 - LOT_BITS))
    lots = rows.groupBy(*part, "_lot").agg(F.sum(amount).alias("_held"))
    earlier = F.sum("_held").over(Window.partitionBy(*part).orderBy("_lot")) - F.col("_held")
    starts = workspace.stash(lots.select(*part, "_lot", earlier.alias("_start"))).frame
    within = F.sum(amount).over(Window.partitionBy(*part, "_lot").orderBy("_draw", "_id"))
    return starts.join(rows, [*part, "_lot"]).withColumn(
        "_before", F.col("_start") + within - F.col(amount)
    )


def evenly() -> Column:
    """Every row as often as the whole part fits its amount, and the first rows once more."""
    is_first = 2 * F.col("_before") + F.col("_size") <= 2 * F.pmod("_amount", "_total")
    rounds = (F.col("_amount") - F.pmod("_amount", "_total")) / F.col("_total")
    return rounds.cast("long") + is_first.cast("long")


def by_mass() -> Column:
    """Systematic resampling: a row's copies are within one of what its weight is due."""

    def passed(mass: Column) -> Column:
        return F.floor(mass.cast("double") * F.col("_rate") + 0.5)

    return passed(F.col("_before") + F.col("_mass")) - passed(F.col("_before"))
