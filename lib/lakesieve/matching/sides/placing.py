"""From families to each new row's side."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from lakesieve.matching.sides.families import bridges, families
from lakesieve.matching.sides.shares import SIDES, at_random, side_at, time_cuts
from lakesieve.stages.workspace import Workspace

KEYS = ("_row", "_id", "_place", "_published", "_side", "_stratum", "_time")
JOINS_SIDES = "joins_sides"


@dataclass(frozen=True)
class Plan:
    # Of each side but the training side.
    shares: Mapping[str, float]
    seed: int
    cutoff: int | None
    # What the lake holds: rows by side, and the times at which it was cut.
    held: Counter[str]
    held_cuts: Mapping[str, int] | None


@dataclass(frozen=True)
class Placed:
    # The new rows that stay, with `family` and `side`.
    rows: DataFrame
    # Those that do not, as `BRIDGES`.
    refused: DataFrame
    cuts: Mapping[str, int]


def placed(rows: DataFrame, ties: DataFrame, plan: Plan, workspace: Workspace) -> Placed:
    workspace.announce("choosing sides")
    members = workspace.stash(families(rows.select(*KEYS), ties, workspace)).frame
    refused = workspace.stash(bridges(members, ties, workspace)) if plan.held else None
    if refused and refused.rows:
        # Without the bridges, families fall apart.
        staying, ties = (
            workspace.without(f, refused.frame) for f in (members.drop("family"), ties)
        )
        members = workspace.stash(families(staying, ties, workspace)).frame
    settled = members.where("_published").groupBy("family")
    settled_sides = settled.agg(F.min("_side").alias("side"), F.min("_id").alias("related_id"))
    new = workspace.engine.attach(members.where("NOT _published"), settled_sides, "family")
    bound, free = new.where("side IS NOT NULL"), new.where("side IS NULL").drop("side")

    wanted, cuts = _wanted(new, plan), dict[str, int]()
    if workspace.options.time:
        cuts = dict(plan.held_cuts or time_cuts(free, wanted, plan.cutoff))
        sides = free.groupBy("family").agg(side_at(F.max("_time"), cuts).alias("side"))
    else:
        sides = at_random(free, wanted, plan.seed, workspace)
    # Its family would carry a later row into an earlier side.
    is_late = _rank(side_at(F.col("_time"), cuts)) > _rank(F.col("side"))
    detail = F.concat(F.lit("it is too late for its group, which is in "), "side").alias("detail")
    late = bound.where(is_late).select("_row", "related_id", detail)
    staying = bound.where(~is_late).unionByName(sides.join(free, "family"))
    all_refused = late.unionByName(refused.frame) if refused else late
    return Placed(workspace.stash(staying).frame, all_refused, cuts)


def _wanted(new: DataFrame, plan: Plan) -> dict[str, float]:
    """How many of the free rows each side should get. An append makes up for a side that is
    short, but never gives it much over twice its share."""
    counts = Counter[str | None](dict(new.groupBy("side").count().collect()))
    total, free = plan.held.total() + counts.total(), counts[None]
    return {
        side: min(max(share * total - plan.held[side] - counts[side], 0), 2 * share * free + 10)
        for side, share in plan.shares.items()
    }


def _rank(side: Column) -> Column:
    return F.array_position(F.array(*map(F.lit, SIDES)), side)
