"""Choosing sides for families so that the sides get their shares of the rows."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from lakesieve.kernels.buffers import as_numpy
from lakesieve.kernels.jit import Array
from lakesieve.stages.workspace import Workspace

# In order of time.
SIDES = TRAIN, VALIDATION, TEST = ("train", "validation", "test")
# Families are hashed into this many lots, which is all that the driver gets to see.
LOTS = 200_000
# With more, the label is no class.
MOST_STRATA = 10_000
TIME_BINS = 4096


def at_random(
    members: DataFrame, wanted: Mapping[str, float], seed: int, workspace: Workspace
) -> DataFrame:
    """`family` and `side`. `wanted` is the rows for each side but the training side."""
    parts = members.groupBy("family", "_stratum").agg(
        F.count("*").alias("n"), F.min("_id").alias("id")
    )
    family = Window.partitionBy("family")
    own = parts.select(
        "family",
        "_stratum",
        F.sum("n").over(family).alias("size"),
        F.xxhash64(F.min("id").over(family), F.lit(str(seed))).alias("draw"),
        F.row_number().over(family.orderBy(F.desc("n"), F.xxhash64("id"))).alias("turn"),
    )
    # A family counts for its commonest label.
    own = workspace.stash(own.where("turn = 1")).frame
    strata = own.select("_stratum").distinct().count()
    if strata > MOST_STRATA:
        own, strata = own.withColumn("_stratum", F.lit(0).cast("long")), 1
    own = own.withColumn("lot", F.pmod("draw", F.lit(LOTS // max(strata, 1))))
    lots = own.groupBy("_stratum", "lot").agg(F.sum("size").alias("size")).toArrow()
    lots = lots.sort_by([("_stratum", "ascending"), ("lot", "ascending")])
    sides = drawn(as_numpy(lots["_stratum"]), as_numpy(lots["size"]), wanted)
    chosen = lots.drop_columns("size").append_column("side", pa.array(sides, pa.string()))
    return workspace.frame_of(chosen).join(own, ["_stratum", "lot"]).select("family", "side")


def drawn(strata: Array, sizes: Array, wanted: Mapping[str, float]) -> Array:
    """A side for each lot. Each stratum gives the lots that fit its share, in their order."""
    sides = np.full(len(sizes), TRAIN, object)
    groups = np.split(np.arange(len(sizes)), np.flatnonzero(strata[1:] != strata[:-1]) + 1)
    for side, rows in wanted.items() if len(sizes) else ():
        # What one stratum misses by rounding, the next makes up for.
        owed, most_owed = 0.0, 2 * np.median(sizes) + 1
        for lots in groups:
            free = lots[sides[lots] == TRAIN]
            taken, owed = _fitting(
                sizes[free].tolist(), owed + rows * sizes[lots].sum() / sizes.sum()
            )
            sides[free[taken]], owed = side, np.clip(owed, -most_owed, most_owed)
        free = np.flatnonzero(sides == TRAIN)
        if rows >= 1 and len(free) > 1 and side not in sides and 4 * rows > sizes[free].min():
            sides[free[np.argmin(sizes[free])]] = side
    return sides


def _fitting(sizes: list[int], room: float) -> tuple[list[int], float]:
    taken, smallest = [], None
    for at, size in enumerate(sizes):
        if size <= room:
            taken.append(at)
            room -= size
        elif smallest is None or size < sizes[smallest]:
            smallest = at
    if smallest is not None and sizes[smallest] < 2 * room:
        return [*taken, smallest], room - sizes[smallest]
    return taken, room


def time_cuts(
    members: DataFrame, wanted: Mapping[str, float], cutoff: int | None
) -> dict[str, int]:
    """For each side, the time after which it starts. A family goes by its latest row."""
    latest = members.groupBy("family").agg(F.max("_time").alias("time"), F.count("*").alias("n"))
    cuts = {} if cutoff is None else {TEST: cutoff}
    for side in (side for side in (TEST, VALIDATION) if side in wanted and side not in cuts):
        left = latest.where(F.col("time") <= cuts[TEST]) if TEST in cuts else latest
        if options := _cuts(left, wanted[side]):
            cuts[side] = min(options)[-1]
    return cuts


def _cuts(latest: DataFrame, wanted: float) -> list[tuple[bool, float, int]]:
    """Times to cut after: whether that leaves the side empty, by how much it misses, and the time.
    The driver sees bins of time, and looks closer at the one in which the side is full."""
    options, later = [], 0
    low, high = latest.agg(F.min("time"), F.max("time")).collect()[0]
    while low is not None:
        own, width = latest.where(F.col("time").between(low, high)), (high - low) // TIME_BINS + 1
        bins = own.groupBy(F.floor((F.col("time") - low) / width).alias("bin"))
        counted = bins.agg(F.min("time"), F.max("time"), F.sum("n")).orderBy(F.desc("bin"))
        low = None
        for _, first, last, rows in counted.collect():
            options.append((later == 0, abs(later - wanted), last))
            if later <= wanted < later + rows and first < last:
                low, high, before = first, last, later
            later += rows
        later = 0 if low is None else before
    return options


def side_at(time: Column, cuts: Mapping[str, int]) -> Column:
    side = F.lit(TRAIN)
    for name in (name for name in SIDES if name in cuts):
        side = F.when(time > cuts[name], name).otherwise(side)
    return side
