"""Rewards, safety and other scores from local classifiers."""

from collections.abc import Mapping, Sequence
from functools import partial, reduce
from typing import Annotated, Any, Literal, Self

import pyarrow as pa
from pydantic import Field, model_validator
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakesieve.kernels.shingles import ANSWER, EARLIER_ANSWERS, PROMPT
from lakesieve.models.neural import Model
from lakesieve.records import json_text
from lakesieve.records.options import Frozen, Path
from lakesieve.records.originals import require_free
from lakesieve.stages.checks import Check, Evidence, Outcome
from lakesieve.stages.kinds import FitStage, Matched, MatchStage, SideReader, Stage, marked
from lakesieve.stages.rows import Rows
from lakesieve.stages.workspace import Workspace

Name = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]*$")]


class Scorer(Frozen):
    model: Path
    label: str | None = None
    min: float | None = None
    max: float | None = None
    action: Literal["review", "drop"] = "review"

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, given: Any) -> Any:
        return given if isinstance(given, dict) else {"model": given}

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if not self.model:
            raise ValueError("name a model")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min is above max")
        return self


def _chats(rows: Rows) -> list[pa.Array]:
    from lakesieve.meaning.embedding import spoken

    sides = spoken(rows, PROMPT), spoken(rows, EARLIER_ANSWERS, ANSWER)
    pairs = zip(*(own.to_pylist() for own in sides), strict=True)
    return [pa.array([json_text.dumps(own) if any(own) else None for own in pairs], pa.string())]


class Scores(Check, FitStage, MatchStage):
    """Scores each row with local sequence classifiers, such as a reward or a safety model, and
    writes a column for each. It marks the rows beyond a score's limits."""

    name = "scores"
    models: dict[Name, Scorer] = Field(
        {},
        description="By column: a `model`, the `label` whose probability it is unless the model "
        "gives one number, and any of `min`, `max` and `action`.",
    )

    def is_on(self) -> bool:
        return bool(self.models)

    def reasons(self) -> Sequence[str]:
        return [f"{name}_out_of_range" for name in self.models]

    def added_columns(self) -> Mapping[str, pa.DataType]:
        return dict.fromkeys(self.models, pa.float64())

    def fitted(self, read: SideReader, workspace: Workspace) -> Stage:
        located = {name: Model.located(own.model or "") for name, own in self.models.items()}
        workspace.facts[self.name] = located, {}
        return self

    def describe(self, rows: Rows) -> dict[str, Any]:
        for name in self.models:
            require_free(rows.batch, name, "give the score another name")
        return {}

    def match(self, rows: DataFrame, workspace: Workspace) -> Matched:
        from lakesieve.meaning.asking import Question, asked
        from lakesieve.models.scoring import scores

        (located, metrics), findings = workspace.facts[self.name], []
        added = new = rows.where("NOT _published").select("_row", "_id", "_published")
        for name, own in self.models.items():
            tag = f"{located[name].name}@{located[name].revision} score {own.label or ''}".strip()
            found = asked(
                new, Question(tag, _chats, partial(scores, located[name], own.label)), workspace
            )
            score = F.round(F.col("vector")[0].cast("double"), 4).alias(column := f"_added_{name}")
            added = workspace.engine.attach(added, found := found.select("_row", score))
            steps = F.round(F.col(column) * 1e4).cast("long")
            total, count, low, high = found.agg(
                F.sum(steps), F.count("*"), F.min(column), F.max(column)
            ).collect()[0]
            metrics |= (
                {f"{name}_mean": total / 1e4 / count, f"{name}_min": low, f"{name}_max": high}
                if count
                else {}
            )
            metrics["scored_texts"] = (
                metrics.get("scored_texts", 0) + workspace.answers.computed[tag]
            )
            is_beyond = (F.col(column) < F.lit(own.min)) | (F.col(column) > F.lit(own.max))
            detail = F.format_string(f"Its {name} is %.3f.", column)
            beyond = found.where(is_beyond).join(new, "_row").withColumn("detail", detail)
            findings.append(marked(beyond, f"{name}_out_of_range", own.action))
        return Matched(reduce(DataFrame.union, findings), added=added.drop("_id", "_published"))

    def judge(self, evidence: Evidence) -> Outcome:
        located, metrics = evidence.facts
        details = {"models": {name: own.described() for name, own in located.items()}}
        return Outcome("pass", metrics | evidence.by_reason(), details=details)
