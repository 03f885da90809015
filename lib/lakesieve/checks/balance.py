"""How evenly the kept rows are spread over their labels."""

from collections import Counter
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakesieve.kernels.patterns import matching
from lakesieve.records import spellings
from lakesieve.stages.checks import Check, Evidence, Outcome, Score, message_of
from lakesieve.stages.kinds import STANDING, Survey
from lakesieve.stages.rows import Rows
from lakesieve.stages.workspace import Workspace

# More different labels than this are scores, not classes.
MOST_CLASSES, CHARTED = 10_000, 15


class Balance(Check, Survey):
    """Measures the labels of the rows that a run keeps: each class's size with and without its
    duplicates, the largest over the smallest, and entropy. It removes nothing."""

    name = "balance"
    advice = "Merge labels that are spelt in two ways, and collect or weight the rare classes."
    enabled: bool = Field(True, description="Measure labels.")
    max_imbalance: float = Field(
        10, ge=1, description="Warn when the largest class is more times the smallest."
    )
    min_entropy_share: float = Field(
        0.9, ge=0, le=1, description="Warn under this share of even classes' entropy."
    )

    columns: ClassVar[pa.Schema] = pa.schema({"_class": pa.string()})

    def describe(self, rows: Rows) -> dict[str, Any]:
        labels = rows.content.label_texts
        return {"_class": pc.if_else(matching(labels, spellings.BLANK), None, labels)}

    def survey(self, rows: DataFrame, workspace: Workspace) -> Counter[Any]:
        """Rows by label, whether they stay, and whether they repeat another."""
        is_copy = F.col("_check").eqNullSafe("duplicates")
        own = rows.where(~F.col("_published") & (F.expr(STANDING) | is_copy))
        counts = own.groupBy(F.coalesce("_class", F.lit("")), F.expr(STANDING), is_copy).count()
        return Counter({tuple(key): n for *key, n in counts.limit(2 * MOST_CLASSES + 3).collect()})

    def judge(self, evidence: Evidence) -> Outcome:
        kept, every, distinct = Counter[str](), Counter[str](), Counter[str]()
        for (label, stays, is_copy), rows in sorted(evidence.state.items()):
            for counts, counted in ((kept, stays), (every, True), (distinct, not is_copy)):
                counts.update({label: rows} if counted and label else {})
        if not kept or len(every) > MOST_CLASSES:
            return Outcome("skipped", {}, "not measured: the rows have no classes")
        metrics = _figures(kept) | {
            "unlabelled_rows": sum(n for key, n in evidence.state.items() if key[:2] == ("", True)),
            "smallest_effective_class": min(distinct[label] for label in every),
            "conflicting_rows": evidence.figures.get("duplicates.different_label", 0),
        }
        notes = self._warnings(metrics, alike := spellings.spelt_alike(kept))
        classes = {
            label: {"rows": n, "effective_rows": distinct[label]}
            for label, n in every.most_common()
        }
        return Outcome(
            "warn" if notes else "pass",
            metrics,
            message_of(notes),
            {"classes": classes, "spelt_alike": alike},
            {f"class={label}": {**own} for label, own in classes.items()},
            scores=_scores(metrics, evidence),
            charts=_charts(kept),
        )

    def _warnings(self, metrics: dict[str, float], alike: list[list[str]]) -> list[str]:
        ratio, share = metrics["imbalance_ratio"], metrics["entropy_share"]
        notes = [f"the largest class is {ratio:,.3g} times the smallest"] * (
            ratio > self.max_imbalance
        )
        if metrics["classes"] > 1 and share < self.min_entropy_share:
            notes.append(f"the labels have {share:.0%} of the entropy of even classes")
        return notes + spellings.warnings(alike)


def _figures(kept: Counter[str]) -> dict[str, float]:
    sizes = np.array(sorted(kept.values()))
    entropy = float((sizes / sizes.sum()) @ np.log2(sizes.sum() / sizes))
    return {
        "classes": len(sizes),
        "imbalance_ratio": float(sizes[-1] / sizes[0]),
        "entropy": entropy,
        "entropy_share": entropy / max(float(np.log2(len(sizes))), 1),
    }


def _scores(metrics: dict[str, float], evidence: Evidence) -> dict[str, Score]:
    formula = "Label entropy, {entropy:.2f} bits, as a share of {classes:,} even classes'.".format(
        **metrics
    )
    scores = {"balance": Score(metrics["entropy_share"], formula)} if metrics["classes"] > 1 else {}
    # The `labels` check has a better one.
    if "duplicates.removed" in evidence.figures and "labels.label_accuracy" not in evidence.figures:
        count = metrics["conflicting_rows"]
        formula = f"100 less the copies with another label per 100 rows: {count:,.0f} in all."
        scores["labels"] = Score(1 - evidence.share(count), formula)
    return scores


def _charts(kept: Counter[str]) -> dict[str, dict[str, float]]:
    ordered = kept.most_common()
    if len(ordered) <= CHARTED:
        return {"Rows by label": dict(ordered)}
    half = min(CHARTED, len(ordered) // 2)
    return {
        "The largest classes": dict(ordered[:half]),
        "The smallest classes": dict(ordered[-half:]),
    }
