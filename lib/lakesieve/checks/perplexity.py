"""Rows that a language model finds far stranger, or far duller, than their like."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakesieve.models.neural import Model
from lakesieve.records import display
from lakesieve.records.options import Path
from lakesieve.records.originals import require_free
from lakesieve.stages.checks import Check, Evidence, Outcome
from lakesieve.stages.kinds import MATCHES, FitStage, Matched, MatchStage, SideReader, Stage, marked
from lakesieve.stages.rows import Rows
from lakesieve.stages.workspace import Workspace

BINS, LEAST_ROWS, LEAST_TOKENS = 50, 30, 16
# In the logarithm: however alike the others are, a row has to be this far from them.
LEAST_REACH = 0.7


def _texts(rows: Rows) -> list[pa.Array]:
    text = display.said(rows.content, with_system=False)
    return [pc.if_else(pc.equal(text, ""), None, text)]


def _beyond(rows: DataFrame) -> DataFrame:
    words = "Its perplexity is %.0f, and the median for %s is %.0f."
    far = rows.where("bin < low OR bin > high")
    reason = F.when(F.col("bin") > F.col("high"), "high_perplexity").otherwise("low_perplexity")
    detail = F.format_string(words, "value", "like", "median")
    return marked(far.withColumn("detail", detail), reason, "review")


class Perplexity(Check, FitStage, MatchStage):
    """Gives each row a `perplexity` by a local causal model, and marks those that are far from
    the other rows of their language and kind, given 30 of those."""

    name = "perplexity"
    dimension = "text quality"
    needs_held_rows = True
    model: Path = Field(None, description="A causal language model, or its folder.")
    max_tokens: int = Field(512, ge=2, description="How much of each row's start is read.")
    fence: float = Field(
        3, gt=0, description="How many interquartile ranges of the logarithm are too far outside."
    )
    column: str = Field(
        "perplexity", pattern=r"^[a-z][a-z0-9_]*$", description="The column to write."
    )

    def is_on(self) -> bool:
        return bool(self.model)

    def reasons(self) -> Sequence[str]:
        return "high_perplexity", "low_perplexity"

    def added_columns(self) -> Mapping[str, pa.DataType]:
        return {self.column: pa.float64()}

    def fitted(self, read: SideReader, workspace: Workspace) -> Stage:
        workspace.facts[self.name] = {"model": Model.located(self.model or "")}
        return self

    def describe(self, rows: Rows) -> dict[str, Any]:
        require_free(rows.batch, self.column, "set `perplexity.column`")
        return {}

    def match(self, rows: DataFrame, workspace: Workspace) -> Matched:
        from lakesieve.meaning.asking import Question, asked
        from lakesieve.models.scoring import perplexities

        model = (facts := workspace.facts[self.name])["model"]
        tag = f"{model.name}@{model.revision} perplexity of {self.max_tokens} tokens"
        found = asked(
            rows, Question(tag, _texts, partial(perplexities, model, self.max_tokens)), workspace
        )
        value, size = (F.col("vector")[at].cast("double") for at in range(2))
        found = found.where(size > 0).select(
            "_row", F.round(value, 2).alias("value"), size.alias("size")
        )
        like = F.lit("text")
        if "content_kind" in rows.columns:
            like = F.when(F.col("content_kind") == "prose", F.col("language")).otherwise(
                F.col("content_kind")
            )
        own = rows.select("_row", "_id", "_published", like.alias("like")).join(found, "_row")
        own = own.where(F.col("size") >= LEAST_TOKENS).withColumn(
            "bin", F.floor(F.log("value") * BINS)
        )
        bounds = self._bounds(own.groupBy("like", "bin").count().collect())
        facts |= {
            "medians": {row["like"]: row["median"] for row in bounds},
            "computed": workspace.answers.computed[tag],
        }
        added = found.select("_row", F.col("value").alias(f"_added_{self.column}"))
        if not bounds:
            return Matched(workspace.engine.empty(MATCHES), added=added)
        bounded = workspace.frame_of(pa.Table.from_pylist(bounds)).join(own, "like")
        return Matched(_beyond(bounded), added=added)

    def _bounds(self, counts: Sequence[Sequence[object]]) -> list[dict[str, object]]:
        by_kind = defaultdict(list)
        for like, *own in sorted(counts):  # type: ignore[type-var]
            by_kind[like].append(own)
        found = []
        for like, (bins, rows) in ((like, np.array(own).T) for like, own in by_kind.items()):
            if rows.sum() >= LEAST_ROWS:
                low, middle, high = bins[
                    np.searchsorted(np.cumsum(rows), rows.sum() * np.array([0.25, 0.5, 0.75]))
                ].tolist()
                reach = float(max(self.fence * (high - low), LEAST_REACH * BINS))
                found.append(
                    {
                        "like": like,
                        "low": low - reach,
                        "high": high + reach,
                        "median": float(np.exp((middle + 0.5) / BINS)),
                    }
                )
        return found

    def judge(self, evidence: Evidence) -> Outcome:
        facts = evidence.facts
        slices = {f"like={like}": {"median": own} for like, own in facts["medians"].items()}
        metrics = {"scored_texts": facts["computed"], **evidence.by_reason()}
        return Outcome(
            "pass",
            metrics,
            None,
            facts["model"].described() | {"medians": facts["medians"]},
            slices,
        )
