"""How evenly the kept rows are spread over their labels."""

from collections import Counter
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from lakesieve.stages.kinds import Check, Evidence, Measure, Outcome
from lakesieve.stages.rows import Rows

# A batch with more different labels than this has scores, not classes.
MOST_CLASSES, TOO_MANY = 10_000, ""


class Balance(Check, Measure):
    """Measures the labels of the rows that a run keeps: classes, the largest over the smallest,
    and entropy, in bits and as a share of an even spread's. It removes nothing."""

    name = "balance"
    enabled: bool = Field(True, description="Measure labels.")

    columns: ClassVar[pa.Schema] = pa.schema({"_class": pa.string()})

    def describe(self, rows: Rows) -> dict[str, Any]:
        return {"_class": rows.content.label_texts}

    def measure(self, described: pa.Table) -> Counter[str]:
        labels = described["_class"]
        counts = pc.value_counts(labels.filter(pc.not_equal(labels, "")))
        if len(counts) > MOST_CLASSES:
            return Counter([TOO_MANY])
        return Counter(dict(zip(*(own.to_pylist() for own in counts.flatten()), strict=True)))

    def judge(self, evidence: Evidence) -> Outcome:
        if not evidence.state or TOO_MANY in evidence.state or len(evidence.state) > MOST_CLASSES:
            return Outcome("skipped", {}, "not measured: the rows have no classes")
        sizes = np.array(sorted(evidence.state.values()))
        entropy = float((sizes / sizes.sum()) @ np.log2(sizes.sum() / sizes))
        metrics = {
            "classes": len(sizes),
            "imbalance_ratio": sizes[-1] / sizes[0],
            "entropy": entropy,
        }
        return Outcome("pass", metrics | {"entropy_share": entropy / max(np.log2(len(sizes)), 1)})
