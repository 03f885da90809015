"""Exact and near duplicates."""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, model_validator
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakesieve.errors import InputError
from lakesieve.kernels.buffers import as_numpy, blobs
from lakesieve.kernels.jit import Array
from lakesieve.kernels.sketches import banding
from lakesieve.matching.duplicates import duplicates
from lakesieve.matching.features import Features
from lakesieve.matching.sketches import sketches
from lakesieve.records import columns
from lakesieve.records.options import Reading
from lakesieve.stages.checks import Check, Evidence, Outcome
from lakesieve.stages.kinds import PREFERENCE, YIELDING_IDS, Matched, Sketching
from lakesieve.stages.rows import Rows
from lakesieve.stages.workspace import Workspace


class Duplicates(Check, Sketching):
    """Removes rows that repeat a kept row, exactly or nearly, and names that row. Similar rows
    that may correct or contradict each other are kept and marked for review."""

    name = "duplicates"
    dimension = "uniqueness"
    scored = ("drop",)
    advice = "Raise `duplicates.max_group_tokens` if no duplicate may remain."
    enabled: bool = Field(True, description="Look for duplicates.")
    threshold: float = Field(
        0.8, ge=0.2, le=1, description="The least Jaccard similarity, over 5-token shingles."
    )
    keep: Literal["earliest", "longest", "best"] = Field(
        "earliest", description="Which of the matching rows stays. Ties go to the earliest."
    )
    keep_by: str | None = Field(
        None, description="The column of numbers or times whose highest value is `best`."
    )
    max_group_tokens: int = Field(
        50_000_000, ge=1, description="The most tokens of similar rows that one task compares."
    )

    columns: ClassVar[pa.Schema] = pa.schema(
        {
            **dict.fromkeys(["_exact", "_nearby", "_prompt", "_tokens"], pa.int64()),
            "_merit": pa.float64(),
            "_bands": pa.binary(),
        }
    )

    @model_validator(mode="before")
    @classmethod
    def _a_column_means_best(cls, given: Any) -> Any:
        implied = isinstance(given, dict) and given.get("keep_by")
        return {"keep": "best", **given} if implied else given

    @model_validator(mode="after")
    def _best_needs_a_column(self) -> Self:
        if (self.keep == "best") != bool(self.keep_by):
            raise ValueError("keep 'best' and keep_by (--keep-by COL) go together")
        return self

    def reasons(self) -> Sequence[str]:
        return "exact_duplicate", "near_duplicate", "different_answer", "different_label"

    def needed_columns(self) -> Sequence[str]:
        return [self.keep_by] if self.keep_by else []

    def describe(self, rows: Rows) -> dict[str, Any]:
        features = Features(rows)
        keys, nearby = features.bands(banding(self.threshold))
        prompt, asks = features.prompt()
        return {
            "_exact": features.exact(),
            "_nearby": nearby,
            "_prompt": pa.array(prompt, mask=~asks),
            "_tokens": features.shingles[1].sum(axis=1),
            "_merit": self._merit(rows),
            "_bands": blobs(keys, np.arange(len(rows) + 1)),
        }

    def _merit(self, rows: Rows) -> Array:
        if self.keep == "longest":
            characters = as_numpy(pc.utf8_length(rows.content.texts).fill_null(0))
            return rows.content.total(characters)
        name = self.keep_by and columns.find(rows.batch.schema, self.keep_by)
        if not name:
            return np.zeros(len(rows))
        # Adding zero turns -0.0 into 0.0, which the engines would order differently.
        merit: Array = np.nan_to_num(_as_numbers(rows.batch[name], name), nan=-np.inf) + 0.0
        return merit

    def match(self, rows: DataFrame, workspace: Workspace) -> Matched:
        if PREFERENCE in rows.columns:
            rows = rows.withColumn("_merit", F.coalesce(PREFERENCE, "_merit"))
        if YIELDING_IDS in rows.columns:
            yields = F.array_contains(YIELDING_IDS, F.col("_id"))
            rows = rows.withColumn("_merit", F.when(yields, -np.inf).otherwise(F.col("_merit")))
        return Matched(duplicates(rows, self.threshold, self.max_group_tokens, workspace))

    def sketch_settings(self, options: Reading) -> dict[str, Any]:
        return {"threshold": self.threshold, "text": options.text}

    def sketches(self, rows: DataFrame, workspace: Workspace) -> DataFrame:
        return sketches(rows, F.array("_prompt"), workspace)

    def judge(self, evidence: Evidence) -> Outcome:
        removed = evidence.count("drop")
        metrics = {
            "removed": removed,
            "duplicate_rate": evidence.share(removed),
            "marked_for_review": evidence.count("review"),
            **evidence.by_reason(),
        }
        caps = {reason: n for (action, reason), n in evidence.findings.items() if action is None}
        if not caps:
            return Outcome("pass", metrics)
        reached = " and ".join(f"{reason} for {rows:,} rows" for reason, rows in caps.items())
        return Outcome("warn", metrics, f"some duplicates may remain: reached {reached}")


def _as_numbers(column: pa.Array, name: str) -> Array:
    if column.type == pa.string():
        text = pc.utf8_trim_whitespace(column)
        column = pc.if_else(pc.equal(text, ""), None, text)
    for steps in ([], [pa.timestamp("us"), pa.int64()], [pa.timestamp("us", "UTC"), pa.int64()]):
        try:
            cast = column
            for kind in steps:
                cast = cast.cast(kind)
            return as_numpy(cast.cast(pa.float64(), safe=False))
        except pa.ArrowException:
            continue
    raise InputError(f"--keep-by: column {name!r} must hold numbers or ISO 8601 times")
