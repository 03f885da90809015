"""Rows that say the same in other words."""

import re
from collections.abc import Sequence
from typing import Any, ClassVar, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field
from pyspark.sql import DataFrame

from lakesieve.kernels.digests import digests
from lakesieve.kernels.jit import Array
from lakesieve.kernels.patterns import matching
from lakesieve.kernels.shingles import ANSWER, PROMPT
from lakesieve.records import display
from lakesieve.stages.checks import Check, Evidence, Outcome
from lakesieve.stages.kinds import Matched, MatchStage
from lakesieve.stages.rows import Rows
from lakesieve.stages.workspace import Workspace

NUMBER = re.compile(r"(?:(?<!\w)-)?\d+(?:[.,]\d+)*")
# An answer's result: a number that it ends with, or the yes or no that it starts with.
RESULT = re.compile(
    r"(?i)^(yes|no|true|false|是的|不是)(?:[.,!。，！]|$)|(-?\d+(?:[.,]\d+)*)\D{0,12}$"
)
BRIEF_CHARACTERS = 30


class Paraphrases(Check, MatchStage):
    """Finds clusters of rows with the same meaning, keeps the most central of each and marks the
    others. It also marks similar prompts whose answers or labels conflict."""

    name = "paraphrases"
    dimension = "uniqueness"
    advice = "Review the marked rows. `paraphrases.action: drop` removes the duplicates."
    needs_held_rows = True
    describes_published: ClassVar[bool] = True
    enabled: bool = Field(False, description="Look for them. `semantic` turns it on.")
    threshold: float = Field(0.92, ge=0.5, le=1, description="The least mean cosine of a cluster.")
    action: Literal["review", "drop"] = Field("review", description="`review` or `drop`.")

    columns: ClassVar[pa.Schema] = pa.schema(
        dict.fromkeys(["_numbers", "_result", "_labelled", "_setting"], pa.int64())
        | {"_is_brief": pa.bool_()}
    )

    def reasons(self) -> Sequence[str]:
        return "semantic_duplicate", "conflicting_answer"

    def describe(self, rows: Rows) -> dict[str, Any]:
        content = rows.content
        prompts, answers = (
            display.joined(content, content.parts == own) for own in (PROMPT, ANSWER)
        )
        return {
            "_numbers": _hashed([" ".join(NUMBER.findall(own)) for own in prompts.to_pylist()]),
            "_result": _hashed([*map(_result, answers.to_pylist())]),
            "_setting": (content.context + matching(prompts, r"\p{Han}")).view(np.int64),
            "_labelled": content.label.view(np.int64),
            "_is_brief": pc.less(pc.utf8_length(answers), BRIEF_CHARACTERS),
        }

    def match(self, rows: DataFrame, workspace: Workspace) -> Matched:
        from lakesieve.meaning.paraphrases import paraphrases

        return Matched(paraphrases(rows, self.threshold, self.action, workspace))

    def judge(self, evidence: Evidence) -> Outcome:
        capped = sum(rows for (action, _), rows in evidence.findings.items() if action is None)
        note = f"{capped:,} rows have too many similar ones to compare with all" if capped else None
        return Outcome("warn" if note else "pass", evidence.tally(), note)


def _result(answer: str) -> str:
    own = answer.strip()
    found = RESULT.match(own) or RESULT.search(own, max(len(own) - 40, 0))
    return (found[1] or found[2]).lower() if found else ""


def _hashed(texts: list[str]) -> Array:
    """Zero for none. 1,000 is 1000."""
    spelt = pa.array([own.replace(",", "") or None for own in texts], pa.string())
    return digests(spelt)[:, 0].view(np.int64)
