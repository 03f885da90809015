"""Sources in the wanted proportions."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BeforeValidator, Field, model_validator
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakesieve.errors import InputError
from lakesieve.kernels.buffers import as_numpy
from lakesieve.kernels.jit import Array
from lakesieve.mixing import drawing
from lakesieve.mixing.blend import Blend, Recipe, blended
from lakesieve.mixing.weights import Weighting
from lakesieve.records import cells, groups, spellings
from lakesieve.stages.checks import Check, Evidence, Grid, Outcome
from lakesieve.stages.kinds import MODEL_TOKENS, PREFERENCE, Matched, MatchStage, marked
from lakesieve.stages.rows import Rows
from lakesieve.stages.shards import TASK_SHIFT
from lakesieve.stages.workspace import Workspace

NO_REWARD = "no_reward"
HELD_OUT = pa.array(["test", "validation", "valid", "val", "dev", "eval"])
SHOWN_PARTS = 20
Share = Annotated[
    float,
    BeforeValidator(lambda v: float(v[:-1]) / 100 if type(v) is str and v[-1:] == "%" else v),
    Field(ge=0, allow_inf_nan=False),
]


class Mix(Check, MatchStage):
    """Draws rows so that each source, and each value of a column, gets its share, and weights them
    by a reward. It repeats no row unasked. Only the `mix` job runs it."""

    name = "mix"
    advice = "Give `--repeat` to use more of the larger sources, or change the shares."
    can_be_overruled: ClassVar[bool] = False
    shares: tuple[Share, ...] = Field((), description="One for each source, in their order.")
    by: Literal["rows", "tokens"] = Field("rows", description="What is shared: `rows` or `tokens`.")
    size: int | None = Field(
        None, ge=1, description="The total. By default, the most there can be."
    )
    repeat: int = Field(1, ge=1, le=1000, description="How often a small source's rows may appear.")
    seed: int = Field(0, description="Another number draws other rows.")
    rebalance: str | None = Field(None, description="A column whose values get even shares.")
    targets: dict[Annotated[str, BeforeValidator(str)], Share] = Field(
        {}, description="Other shares for its values. A value that is not named gets none."
    )
    reward: str | None = Field(None, description="The column of numbers to weight rows by.")
    weighting: Literal["exp", "linear", "top-k"] = Field(
        "exp", description="`exp`, `linear`, or `top-k` for only the `top` best rows."
    )
    alpha: float = Field(1, allow_inf_nan=False, description="How much the reward counts.")
    rounds: int = Field(1, ge=1, le=1000, description="How often the weights are multiplied.")
    normalise: Literal["minmax", "zscore"] = Field(
        "minmax", description="`minmax` scales rewards from 0 to 1; `zscore` standardises them."
    )
    top: int | None = Field(None, ge=1, description="The k of `top-k`.")
    resample: bool = Field(False, description="Repeat and leave out rows by weight.")
    weight_column: str = Field(
        "sample_weight",
        pattern=r"^[a-z][a-z0-9_]*$",
        description="Where weights are written, and read from an earlier round.",
    )
    split_column: str = Field("split", description="Rows for testing, by this, pass through whole.")

    columns: ClassVar[pa.Schema] = pa.schema(
        {"_size": pa.int64(), "_value": pa.string(), "_is_held_out": pa.bool_()}
        | dict.fromkeys(["_reward", "_weight", PREFERENCE], pa.float64())
    )

    @model_validator(mode="before")
    @classmethod
    def _top_means_top_k(cls, given: Any) -> Any:
        return (
            {"weighting": "top-k", **given}
            if isinstance(given, dict) and given.get("top")
            else given
        )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.weighting == "top-k") != bool(self.top):
            raise ValueError("weighting 'top-k' and top (--top K) go together")
        if not self.reward and (self.top or self.resample or self.alpha != 1 or self.rounds != 1):
            raise ValueError("weighting needs --reward COL")
        if self.targets and not self.rebalance:
            raise ValueError("targets need --rebalance COL")
        if self.shares and not any(self.shares):
            raise ValueError("all the shares are 0")
        return self

    def needed_columns(self) -> Sequence[str]:
        return [*filter(None, [self.rebalance, self.reward])]

    def added_columns(self) -> Mapping[str, pa.DataType]:
        return {self.weight_column: pa.float64()} if self.reward else {}

    def describe(self, rows: Rows) -> dict[str, Any]:
        sides = pc.utf8_lower(groups.single_values(rows.batch, self.split_column))
        keys = {"_size": self._sizes(rows), "_is_held_out": pc.is_in(sides, HELD_OUT)}
        values = self.rebalance and groups.single_values(rows.batch, self.rebalance).fill_null("")
        keys["_value"] = values or pa.repeat("", len(rows))
        if self.reward:
            weights = cells.numbers(rows.batch, self.weight_column).fill_null(1)
            if (as_numpy(weights) < 0).any():
                raise InputError(f"column {self.weight_column!r} holds a negative weight")
            keys |= {"_reward": cells.numbers(rows.batch, self.reward), "_weight": weights}
        # Of two copies, the one for testing stays, or else the one with the better reward.
        merit = (
            keys["_reward"].fill_null(-np.inf) if self.reward else pa.nulls(len(rows), pa.float64())
        )
        return keys | {PREFERENCE: pc.if_else(keys["_is_held_out"], np.inf, merit)}

    def _sizes(self, rows: Rows) -> Array:
        if self.by == "rows":
            return np.ones(len(rows), np.int64)
        if (sizes := rows.notes.get(MODEL_TOKENS)) is None:
            sizes = rows.content.total(np.diff(rows.tokens.offsets)).astype(np.int64)
        return np.asarray(np.maximum(sizes, 1))

    def match(self, rows: DataFrame, workspace: Workspace) -> Matched:
        workspace.announce("mixing")
        unrewarded = F.col("_reward").isNull() & F.lit(bool(self.reward)) & ~F.col("_is_held_out")
        lacking = rows.where(unrewarded).withColumn("detail", F.lit("the reward is blank"))
        given = pa.table({"_input": range(len(workspace.given)), "_given": workspace.given})
        own = rows.where(~unrewarded & ~F.col("_is_held_out"))
        own = own.withColumn("_input", F.shiftright("_place", TASK_SHIFT))
        own = workspace.frame_of(given).join(own, "_input")
        own = own.select("_row", "_id", "_given", "_value", "_size", "_reward", "_weight")
        blend = blended(self._weighted(own, workspace), self._recipe(workspace), workspace)
        whole = [F.lit(1).cast("long").alias("_copies"), F.lit(1.0).alias("_weight")]
        drawn = blend.rows.union(rows.where("_is_held_out").select("_row", *whole))
        return Matched(
            marked(lacking, NO_REWARD, "drop"),
            Counter({blend: rows.where("_is_held_out").count() + 1}),
            drawn.select("_row", F.col("_weight").alias(f"_added_{self.weight_column}"))
            if self.reward
            else None,
            copies=drawn.select("_row", "_copies"),
        )

    def _weighted(self, rows: DataFrame, workspace: Workspace) -> DataFrame:
        own = workspace.stash(drawing.shuffled(rows, self.seed)).frame
        if not self.reward:
            return own.withColumn("_mass", F.lit(1).cast("long"))
        own = workspace.stash(drawing.best(own, self.top)).frame if self.top else own
        weighting = Weighting(self.weighting, self.alpha, self.rounds, self.normalise)
        return workspace.stash(weighting.masses(own, workspace).join(own, "_row")).frame

    def _recipe(self, workspace: Workspace) -> Recipe:
        parts = (workspace.given_names, self.shares, self.rebalance, self.targets)
        return Recipe(*parts, self.by, self.size, self.repeat, self.resample)

    def judge(self, evidence: Evidence) -> Outcome:
        ((blend, count),) = evidence.state.items()
        parts, lacking = blend.parts, evidence.count("drop")
        rows = sum(own["rows"] for own in parts.values())
        metrics = {
            "rows": rows,
            "distinct_rows": sum(own["distinct_rows"] for own in parts.values()),
            "held_out_rows": count - 1,
            "effective_sample_size": blend.effective_rows,
            "effective_share": blend.effective_rows / max(rows, 1),
            **evidence.by_reason(),
        }
        notes = self._notes(blend) + [f"{lacking:,} rows have no reward"] * bool(lacking)
        shown = {n.rpartition("/")[2]: own["share"] for n, own in [*parts.items()][:SHOWN_PARTS]}
        shown["effective sample size"] = round(blend.effective_rows)
        table = [
            [
                name.rpartition("/")[2],
                own["available"],
                own["drawn"],
                own["wanted_share"],
                own["share"],
            ]
            for name, own in [*parts.items()][: 5 * SHOWN_PARTS]
        ]
        return Outcome(
            "warn" if notes else "pass",
            metrics,
            "; ".join(notes) or None,
            {"by": self.by, "parts": parts, "counts": {f"shares of the {self.by}": shown}},
            {f"part={name}": own for name, own in parts.items()},
            grids={
                f"In {self.by}": Grid(["Part", "Available", "Drawn", "Wanted", "Reached"], table)
            },
        )

    def _notes(self, blend: Blend) -> list[str]:
        drawn, held = (
            sum(own[key] for own in blend.parts.values()) for key in ("drawn", "available")
        )
        notes = [
            f"{blend.tightest} is too small for more at its share, so the mix has {drawn:,} of "
            f"{held:,} {self.by}; --repeat would repeat it"
        ] * bool(blend.tightest and drawn < 0.99 * held)
        values = Counter({name: own["available"] for name, own in blend.parts.items()})
        return notes + spellings.warnings(spellings.spelt_alike(values) if self.rebalance else [])
