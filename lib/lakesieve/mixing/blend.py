"""From the rows that are left to those of the mix."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakesieve.engine.parts import Batches
from lakesieve.errors import InputError
from lakesieve.mixing import drawing, targets
from lakesieve.mixing.targets import Part
from lakesieve.stages.workspace import Workspace

PART = ("_given", "_value")
MOST_PARTS = 10_000
Sums = Counter[tuple[Part, str]]


@dataclass(frozen=True)
class Recipe:
    sources: Sequence[str]
    shares: Sequence[float]
    column: str | None
    value_shares: Mapping[str, float]
    unit: str
    size: int | None
    repeat: int
    resamples: bool

    def name(self, part: Part) -> str:
        value = f" ({self.column}={part.value})" if self.column else ""
        return self.sources[part.source] + value


@dataclass(frozen=True, eq=False)
class Blend:
    # `_row`, `_copies` and `_weight`, for the rows that are drawn.
    rows: DataFrame
    parts: dict[str, dict[str, Any]]
    # The name of the part that limits the mix.
    tightest: str | None
    effective_rows: float


def blended(rows: DataFrame, recipe: Recipe, workspace: Workspace) -> Blend:
    """The rows have `PART`, `_draw`, `_size` and `_mass`."""
    before = _sums(rows.withColumn("_copies", F.lit(1)), workspace)
    held = {part: before[part, "size"] for part in sorted({part for part, _ in before})}
    _require_all_parts(held, recipe)
    shares = targets.shares_of(held, recipe.shares, recipe.value_shares if recipe.column else None)
    names = {part: recipe.name(part) for part in held}
    amounts, tightest = targets.amounts_of(
        held, shares, recipe.size, recipe.repeat, names, recipe.unit
    )
    if recipe.resamples and (
        empty := [p for p in held if amounts[p] and not before[p, "sized_mass"]]
    ):
        raise InputError(f"every row of {names[empty[0]]} has a weight of 0")
    plan: dict[str, Mapping[Part, Any]] = {
        "_amount": amounts,
        "_total": {part: max(size, 1) for part, size in held.items()},
        "_rate": {part: amounts[part] / max(before[part, "sized_mass"], 1) for part in held},
    }
    running = drawing.with_running_total(
        rows, "_mass" if recipe.resamples else "_size", PART, workspace
    )
    copies = drawing.by_mass() if recipe.resamples else drawing.evenly()
    drawn = _with(running, plan, workspace).withColumn("_copies", copies).where("_copies > 0")
    drawn = workspace.stash(drawn.select("_row", *PART, "_size", "_mass", "_copies")).frame
    after = _sums(drawn, workspace)
    # A mean of 1 in each part, so that weights leave the shares as they are.
    scales = {part: after[part, "rows"] / max(after[part, "mass"], 1) for part in held}
    weight = F.lit(1.0) if recipe.resamples else F.col("_mass").cast("double") * F.col("_scale")
    weighted = _with(drawn, {"_scale": scales}, workspace).select(
        "_row", "_copies", weight.alias("_weight")
    )
    total = max(sum(after[part, "size"] for part in held), 1)
    parts = {
        names[part]: {
            "available": held[part],
            "drawn": after[part, "size"],
            "rows": after[part, "rows"],
            "distinct_rows": after[part, "distinct"],
            "wanted_share": shares[part],
            "share": after[part, "size"] / total,
        }
        for part in held
    }
    effective = _effective_rows(after, [*held], recipe.resamples)
    return Blend(weighted, parts, tightest and names[tightest], effective)


def _require_all_parts(held: Mapping[Part, int], recipe: Recipe) -> None:
    for number, share in enumerate(recipe.shares):
        if share and not any(size for part, size in held.items() if part.source == number):
            raise InputError(
                f"{recipe.sources[number]} has no rows left for its share: they repeat an earlier "
                "source's, are unreadable, are held out or are not among the --top"
            )
    if unknown := recipe.value_shares.keys() - {part.value for part in held}:
        raise InputError(f"no row has {min(unknown)!r} in the column {recipe.column!r}")


def _with(
    rows: DataFrame, values: Mapping[str, Mapping[Part, Any]], workspace: Workspace
) -> DataFrame:
    parts = [*next(iter(values.values()))]
    keys = dict(zip(PART, zip(*parts, strict=True), strict=True))
    table = pa.table(keys | {name: [own[part] for part in parts] for name, own in values.items()})
    return workspace.frame_of(table).join(rows, [*PART])


def _sums(rows: DataFrame, workspace: Workspace) -> Sums:
    if rows.select(*PART).distinct().limit(MOST_PARTS + 1).count() > MOST_PARTS:
        raise InputError(f"the column to balance has over {MOST_PARTS:,} values")
    own = rows.select(*PART, "_size", "_mass", "_copies")
    return sum(workspace.engine.run_partitions(own, _summed), Sums())


def _summed(batches: Batches) -> Sums:
    """In Python's integers, which are exact at any size."""
    found = Sums()
    for batch in batches:
        lists = (
            pa.table(batch)
            .group_by([*PART])
            .aggregate([(n, "list") for n in batch.schema.names[2:]])
        )
        for source, value, *columns in zip(*lists.columns, strict=True):
            size, mass, copies = (own.values.to_numpy().astype(object) for own in columns)
            sums = {"size": size @ copies, "rows": copies.sum(), "distinct": len(copies)}
            sums |= {"mass": mass @ copies, "sized_mass": mass @ size}
            sums |= {"squares": (mass * copies) @ (mass * copies), "copy_squares": copies @ copies}
            found.update({(Part(source.as_py(), value.as_py()), k): n for k, n in sums.items()})
    return found


def _effective_rows(sums: Sums, parts: list[Part], is_resampled: bool) -> float:
    """Kish's (Σw)² / Σw², where a row's copies count as one row of their joint weight."""
    total, squares = 0, Fraction(0)
    for part in (part for part in parts if sums[part, "mass"]):
        scale = Fraction(sums[part, "rows"], sums[part, "mass"])
        total += sums[part, "rows"]
        squares += sums[part, "copy_squares"] if is_resampled else scale**2 * sums[part, "squares"]
    return float(total**2 / squares) if squares else 0.0
