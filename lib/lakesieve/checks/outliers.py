"""Rows whose signals are far from those of their like."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from pydantic import Field
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from lakesieve.stages.checks import Check, Evidence, Outcome
from lakesieve.stages.kinds import MATCHES, Matched, MatchStage, marked
from lakesieve.stages.rules import Action, rule
from lakesieve.stages.workspace import Workspace

# Bounds come from exact counts in these many bins a unit, so they are the same on any engine.
BINS = 50
LEAST_ROWS = 200
# For each signal, the least distance from the quartiles that is unusual at all, and which way.
SIGNALS = {
    "tokens": (2.5, (-1, 1)),
    "special_share": (0.3, (1,)),
    "repeated_4grams": (0.6, (1,)),
    "repeated_lines": (0.6, (1,)),
    "type_token_ratio": (0.4, (-1,)),
    "personal_data_density": (0.5, (1,)),
}


class Outliers(Check, MatchStage):
    """Marks rows whose length, symbols, repetition or personal data are far outside the range of
    the other rows of their kind (code, maths, or prose in one language), given 200 of those."""

    name = "outliers"
    dimension = "text quality"
    action: Action = rule("review", "`review`, `drop` or `off`.")
    fence: float = Field(
        3, gt=0, description="How many interquartile ranges outside the quartiles is too far."
    )

    def is_on(self) -> bool:
        return self.action != "off"

    def match(self, rows: DataFrame, workspace: Workspace) -> Matched:
        if "content_kind" not in rows.columns:
            return Matched(workspace.engine.empty(MATCHES))
        like = F.when(F.col("content_kind") == "prose", F.concat(F.lit("prose in "), "language"))
        own = rows.where(~F.col("_published")).withColumn(
            "like", like.otherwise(F.col("content_kind"))
        )
        pairs = [F.struct(F.lit(s).alias("signal"), _bin(s).alias("bin")) for s in SIGNALS]
        binned = own.select("like", F.explode(F.array(*pairs)).alias("pair"))
        counts: dict[tuple[str, str], dict[int, int]] = defaultdict(dict)
        grouped = binned.select("like", "pair.signal", "pair.bin")
        for kind, signal, at, count in grouped.groupBy(*grouped.columns).count().collect():
            counts[kind, signal][at] = count
        details = [detail for key in sorted(counts) for detail in self._beyond(*key, counts[key])]
        detail = F.concat_ws("; ", *details) if details else F.lit("")
        beyond = own.withColumn("detail", detail).where("detail != ''")
        return Matched(marked(beyond, "outlier", self.action))

    def _beyond(self, kind: str, signal: str, counts: dict[int, int]) -> Iterator[Column]:
        bins, rows = np.array(sorted(counts.items())).T
        if rows.sum() < LEAST_ROWS:
            return
        low, high = bins[np.searchsorted(np.cumsum(rows), rows.sum() * np.array([0.25, 0.75]))]
        least, sides = SIGNALS[signal]
        reach = max(self.fence * (high - low), least * BINS * self.fence / 3)
        for side in sides:
            bound = float(high + reach if side > 0 else low - reach)
            # A tail that holds over one row in a hundred is a kind of row, and no outlier.
            if 0 < rows[(bins - bound) * side > 0].sum() <= rows.sum() / 100:
                beyond = ((_bin(signal) - bound) * side > 0) & (F.col("like") == kind)
                word = "high" if side > 0 else "low"
                yield F.when(beyond, F.lit(f"{signal} is unusually {word} for {kind}"))

    def judge(self, evidence: Evidence) -> Outcome:
        return Outcome("pass", evidence.tally())


def _bin(signal: str) -> Column:
    value = F.log(F.col(signal) + 1.0) if signal == "tokens" else F.col(signal)
    return F.floor(value * BINS)
