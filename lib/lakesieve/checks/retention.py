"""What each step removed from each slice of the data, and how the slices differ."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from lakesieve.kernels.buffers import listed
from lakesieve.kernels.phrases import phrase_hits
from lakesieve.records import columns
from lakesieve.records.options import Names
from lakesieve.stages.checks import Check, Evidence, Outcome, message_of
from lakesieve.stages.kinds import Survey
from lakesieve.stages.rows import Rows
from lakesieve.stages.shards import TASK_SHIFT
from lakesieve.stages.workspace import Workspace

IDENTITY_TERMS = tuple(
    term.strip()
    for term in """woman, women, man, men, female, male, transgender, nonbinary, gay, lesbian,
    bisexual, lgbt, lgbtq, black people, white people, african, asian, hispanic, latino, latina,
    arab, indigenous, american, chinese, indian, mexican, muslim, muslims, christian, christians,
    jewish, jews, hindu, buddhist, atheist, disabled, disability, deaf, autistic, elderly,
    immigrant, immigrants, refugee, refugees, 女性, 女人, 男性, 男人, 跨性别, 同性恋, 同性戀, 黑人,
    白人, 亚裔, 中国人, 美国人, 日本人, 少数民族, 原住民, 穆斯林, 基督徒, 犹太人, 佛教徒, 残疾人,
    身心障礙, 老年人, 移民, 难民, 农民工""".split(",")
)
# Of each dimension, the commonest values are reported, and the rest together.
MOST_VALUES, OTHER = 100, "(other)"
SLICE = pa.struct({"dimension": pa.string(), "value": pa.string()})
LEAST_IN_SLICE, LEAST_IN_CLASS = 20, 5


@dataclass
class _Slice:
    rows: int = 0
    removed: Counter[str] = field(default_factory=Counter)
    # These two are of the rows that are kept.
    refusals: Counter[bool] = field(default_factory=Counter)
    labels: Counter[str] = field(default_factory=Counter)

    @property
    def loss(self) -> float:
        return self.removed.total() / self.rows

    def described(self, steps: Sequence[str]) -> dict[str, Any]:
        left, funnel = self.rows, {}
        for step in steps:
            funnel[step] = {"in": left, "out": (left := left - self.removed[step])}
        own: dict[str, Any] = {"rows_in": self.rows, "rows_out": left, "steps": funnel}
        if self.refusals:
            own["refusal_rate"] = self.refusals[True] / self.refusals.total()
        if self.labels:
            own["label_shares"] = {
                k: n / self.labels.total() for k, n in sorted(self.labels.items())
            }
        return own


class Retention(Check, Survey):
    """Counts the rows in and out of each step by language, source, label, identity term and any
    column, with each slice's refusal rate and label shares. Warns when one loses too much."""

    name = "retention"
    advice = "Check under Retention that no group of rows is being removed unfairly."
    enabled: bool = Field(True, description="Report retention.")
    slices: Names = Field((), description="More columns to slice by.")
    identity_terms: Names = Field(
        IDENTITY_TERMS, description="Rows that mention one of these form a slice."
    )
    max_class_loss: float = Field(
        0.2, ge=0, le=1, description="Warn when a label of five rows or more loses a larger share."
    )
    max_extra_loss: float = Field(
        0.15,
        ge=0,
        le=1,
        description="Warn when a slice of 20 rows or more loses this much more than the other "
        "rows, and at least twice their share.",
    )

    columns: ClassVar[pa.Schema] = pa.schema(
        {"_slices": pa.list_(SLICE), "_label": pa.string(), "_refused": pa.bool_()}
    )

    def needed_columns(self) -> Sequence[str]:
        return self.slices

    def describe(self, rows: Rows) -> dict[str, Any]:
        each, content = np.arange(len(rows)), rows.content
        found = [("label", each, content.label_texts)]
        if "language" in rows.notes:
            found.append(("language", each, pa.array(rows.notes["language"])))
        for name in filter(None, (columns.find(rows.batch.schema, n) for n in self.slices)):
            values = pc.utf8_slice_codeunits(columns.as_text(rows.batch, name), 0, 200)
            taken = name in ("all", "source", "label", "language", "identity")
            found.append((f"column {name}" if taken else name, each, values.fill_null("(null)")))
        hits = phrase_hits(rows.tokens, self.identity_terms)
        mentions = np.unique(content.owners[hits[:, 0]] << 32 | hits[:, 1])
        terms = pa.array(self.identity_terms, pa.string()).take(mentions & 0xFFFFFFFF)
        found.append(("identity", mentions >> 32, terms))
        refused = rows.notes.get("refused")
        return {
            "_slices": _listed(found, len(rows)),
            "_label": content.label_texts,
            "_refused": pa.nulls(len(rows))
            if refused is None
            else pa.array(refused, mask=~content.is_chat),
        }

    def survey(self, rows: DataFrame, workspace: Workspace) -> Counter[Any]:
        rows = rows.where(~F.col("_published"))
        keys = ["dimension", "value", "_check", "_refused", "_label"]
        flat = rows.select(F.explode("_slices").alias("slice"), *keys[2:])
        flat = flat.select("slice.dimension", "slice.value", *keys[2:])
        # Unreadable records were never described, but they do have a source.
        order = F.shiftright("_place", TASK_SHIFT).cast("string")
        for dimension, value in (("all", F.lit("all")), ("source", order)):
            flat = flat.union(rows.select(F.lit(dimension), value, *keys[2:]))
        counts = workspace.stash(flat.where(F.col("value").isNotNull()).groupBy(*keys).count())
        frame = counts.frame if counts.rows <= MOST_VALUES else _commonest(counts.frame, keys)
        state: Counter[Any] = Counter()
        for dimension, name, *rest, count in frame.collect():
            numbered = dimension == "source" and name != OTHER
            state[dimension, workspace.sources[int(name)] if numbered else name, *rest] += count
        return state

    def judge(self, evidence: Evidence) -> Outcome:
        slices: dict[tuple[str, str], _Slice] = defaultdict(_Slice)
        for (dimension, value, check, refused, label), rows in evidence.state.items():
            own = slices[dimension, value]
            own.rows += rows
            own.removed.update({check: rows} if check else {})
            own.refusals.update({refused: rows} if not check and refused is not None else {})
            own.labels.update({label: rows} if not check and label is not None else {})
        if not slices:
            return Outcome("pass", {})
        whole = slices["all", "all"]
        steps = [step for step in evidence.steps if whole.removed[step]]
        described = {key: own.described(steps) for key, own in sorted(slices.items())}
        details: dict[str, Any] = {"all": described.pop(("all", "all")), "slices": {}}
        for (dimension, value), figures in described.items():
            details["slices"].setdefault(dimension, {})[value] = figures
        warnings = self._warnings(slices)
        return Outcome(
            "warn" if warnings else "pass",
            {**_numbers(details["all"]), "uneven_slices": len(warnings)},
            message_of(warnings),
            details,
            {
                f"{dimension}={value}": _numbers(own)
                for (dimension, value), own in described.items()
            },
        )

    def _warnings(self, slices: dict[tuple[str, str], _Slice]) -> list[str]:
        whole, warnings = slices["all", "all"], []
        for (dimension, value), own in sorted(slices.items(), key=lambda s: (-s[1].loss, s[0])):
            others = whole.rows - own.rows
            rest = (whole.removed.total() - own.removed.total()) / max(others, 1)
            uneven = own.loss > max(rest + self.max_extra_loss, 2 * rest)
            shrunk = dimension == "label" and own.loss > self.max_class_loss
            if (uneven and min(own.rows, others) >= LEAST_IN_SLICE) or (
                shrunk and own.rows >= LEAST_IN_CLASS
            ):
                warnings.append(
                    f"{dimension} {value!r} lost {own.loss:.0%} of its rows, the rest {rest:.0%}"
                )
        return warnings


def _numbers(described: dict[str, Any]) -> dict[str, float]:
    return {name: value for name, value in described.items() if not isinstance(value, dict)}


def _listed(found: list[tuple[str, Any, pa.Array]], rows: int) -> pa.Array:
    """Each row's (dimension, value) pairs."""
    pieces = [
        (owners, pa.StructArray.from_arrays([pa.repeat(name, len(own)), own], fields=list(SLICE)))
        for name, owners, own in found
    ]
    return listed(pieces, rows)


def _commonest(counts: DataFrame, keys: list[str]) -> DataFrame:
    """The counts with all but the commonest values of each dimension, and labels, merged."""
    sizes = counts.groupBy("dimension", "value").agg(F.sum("count").alias("size"))
    rank = F.row_number().over(Window.partitionBy("dimension").orderBy(F.desc("size"), "value"))
    top = sizes.withColumn("rank", rank).where(F.col("rank") <= MOST_VALUES).collect()
    common: dict[str, list[str]] = defaultdict(list)
    for dimension, value, *_ in top:
        common[dimension].append(value)
    value = F.lit(OTHER)
    for dimension, values in common.items():
        kept = (F.col("dimension") == dimension) & F.col("value").isin(values)
        value = F.when(kept, F.col("value")).otherwise(value)
    is_common = F.col("_label").isNull() | F.col("_label").isin(common["label"] or [OTHER])
    label = F.when(is_common, F.col("_label")).otherwise(OTHER)
    merged = counts.withColumns({"value": value, "_label": label})
    return merged.groupBy(*keys).agg(F.sum("count"))
