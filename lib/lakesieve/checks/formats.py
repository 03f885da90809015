"""Answers whose format differs from the rest of their task."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from lakesieve.kernels.digests import digests
from lakesieve.kernels.jit import Array, mixed
from lakesieve.kernels.patterns import matching
from lakesieve.kernels.shingles import ANSWER
from lakesieve.records import columns
from lakesieve.records.content import Role
from lakesieve.stages.checks import Check, Evidence, Outcome
from lakesieve.stages.kinds import Matched, MatchStage, marked
from lakesieve.stages.rows import Rows
from lakesieve.stages.rules import Action, rule
from lakesieve.stages.workspace import Workspace

# The first that fits. Any other answer is prose, which sets no expectation.
FORMATS = {
    "JSON": r"(?s)^\s*(?:\{\s*\".*\}|\[.*\])\s*$",
    "a code block": r"(?s)^\s*```.*```\s*$",
    "a number": r"^\s*[-+$]?\d[\d,.]*%?\s*$",
    "a short phrase": r"^\s*(?:[\x{4e00}-\x{9fff}]{1,8}|[!-~]+(?: [!-~]+){0,2})[.。]?\s*$",
    "a list": r"^\s*(?:(?:[-*•]|\d+[.)、]) ?[^\n]+\n+)+(?:[-*•]|\d+[.)、]) ?[^\n]+\s*$",
}
OPENING_TOKENS = 6
LEAST_ROWS, LEAST_SHARE = 10, 0.8


class Formats(Check, MatchStage):
    """Marks an answer when at least ten rows share its task, four in five of their answers are
    JSON, a code block, a number, a short phrase or a list, and this one is not."""

    name = "formats"
    dimension = "text quality"
    action: Action = rule("review", "`review`, `drop` or `off`.")
    task: str | None = Field(
        None,
        description="The column that names the task; by default `task`, if there is one. "
        "Otherwise rows share a task when their prompts start with the same six tokens.",
    )

    columns: ClassVar[pa.Schema] = pa.schema({"_task_key": pa.int64(), "_format": pa.string()})

    def is_on(self) -> bool:
        return self.action != "off"

    def needed_columns(self) -> Sequence[str]:
        return [self.task] if self.task else []

    def describe(self, rows: Rows) -> dict[str, Any]:
        content, chosen = rows.content, np.full(len(rows), -1)
        left = (content.parts == ANSWER) & (content.roles == Role.ASSISTANT) & ~content.is_calling
        chosen[content.owners[left]] = len(FORMATS)
        for number, pattern in enumerate(FORMATS.values()):
            fits = matching(content.texts, pattern, left)
            chosen[content.owners[fits]], left = number, left & ~fits
        name = columns.find(rows.batch.schema, self.task or "task")
        keys = digests(rows.batch[name])[:, 0] if name else _openings(rows)
        names = pa.array([*FORMATS, "prose"]).take(pa.array(chosen, mask=chosen < 0))
        task = pa.array(keys.view(np.int64), mask=keys == 0)
        return {"_task_key": pc.if_else(names.is_valid(), task, None), "_format": names}

    def match(self, rows: DataFrame, workspace: Workspace) -> Matched:
        own = rows.where(F.col("_task_key").isNotNull())
        counts = own.groupBy("_task_key", F.col("_format").alias("usual")).count()
        total = F.sum("count").over(Window.partitionBy("_task_key"))
        usual = counts.withColumn("total", total).where(
            (F.col("total") >= LEAST_ROWS)
            & (F.col("count") >= LEAST_SHARE * F.col("total"))
            & (F.col("usual") != "prose")
        )
        odd = usual.join(own, "_task_key").where(F.col("_format") != F.col("usual"))
        detail = F.concat(F.lit("the answer is "), "_format", F.lit("; most are "), "usual")
        return Matched(marked(odd.withColumn("detail", detail), "different_format", self.action))

    def judge(self, evidence: Evidence) -> Outcome:
        return Outcome("pass", evidence.tally())


def _openings(rows: Rows) -> Array:
    """A hash of the first tokens of each row's first prompt; zero if it has fewer."""
    content, (hashes, offsets) = rows.content, rows.tokens
    prompts = np.flatnonzero(content.roles == Role.USER)
    owners, first = np.unique(content.owners[prompts], return_index=True)
    long_enough = np.diff(offsets)[prompts[first]] >= OPENING_TOKENS
    owners, starts = owners[long_enough], offsets[prompts[first]][long_enough]
    keys = np.zeros(len(rows), np.uint64)
    for at in range(OPENING_TOKENS):
        keys[owners] = mixed(keys[owners] + hashes[starts + at])
    return keys
