"""Answers that do not fit their prompts."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
from pydantic import Field
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakesieve.kernels.shingles import ANSWER, PROMPT
from lakesieve.records.content_kinds import KINDS
from lakesieve.stages.checks import Check, Evidence, Outcome, message_of
from lakesieve.stages.kinds import MATCHES, Matched, MatchStage
from lakesieve.stages.rows import Rows
from lakesieve.stages.shards import TASK_SHIFT
from lakesieve.stages.workspace import Workspace

# "Yes", "Paris" and "Go on" resemble nothing, and are fine.
LEAST_PROMPT_TOKENS, LEAST_ANSWER_TOKENS = 4, 15


class Relevance(Check, MatchStage):
    """Marks answers that have little to do with their prompts, and recognises a file whose answers
    have slipped by one row."""

    name = "relevance"
    dimension = "text quality"
    advice = "Move the answers as proposed in the source, and run again."
    enabled: bool = Field(False, description="Compare answers. `semantic` turns it on.")
    min_cosine: float = Field(
        0.1, ge=-1, le=1, description="Mark an answer that is less like its prompt."
    )

    columns: ClassVar[pa.Schema] = pa.schema({"_is_wordy": pa.bool_()})

    def reasons(self) -> Sequence[str]:
        return "irrelevant_answer", "shifted_answer"

    def describe(self, rows: Rows) -> dict[str, Any]:
        content, sizes = rows.content, np.diff(rows.tokens.offsets)
        prompts, answers = (
            content.total(sizes * (content.parts == own)) for own in (PROMPT, ANSWER)
        )
        is_prose = rows.kinds == KINDS.index("prose").as_py()
        return {
            "_is_wordy": (prompts >= LEAST_PROMPT_TOKENS)
            & (answers >= LEAST_ANSWER_TOKENS)
            & is_prose
        }

    def match(self, rows: DataFrame, workspace: Workspace) -> Matched:
        from lakesieve.meaning.embedding import embedder
        from lakesieve.meaning.fitting import FITS, RUN_BITS, Fitter

        new = rows.where("NOT _published").select("_row", "_id", "_place", "_is_wordy")
        chats = new.join(
            embedder(workspace).vectors(new, workspace).where("reply IS NOT NULL"), "_row"
        )
        tasks, has_order = (
            (workspace.rows >> RUN_BITS) + 1,
            F.pmod("_place", F.lit(1 << TASK_SHIFT)) > 0,
        )
        task = F.when(has_order, F.shiftright("_place", RUN_BITS)).otherwise(
            -1 - F.pmod(F.xxhash64("_id"), F.lit(tasks))
        )
        fits = workspace.stash_groups(
            chats.withColumn("_task", task), tasks, Fitter(self.min_cosine).fits, FITS
        )
        shifted = fits.frame.where("step != 0").groupBy(
            F.shiftright("_place", TASK_SHIFT), "stretch", "step"
        )
        number = F.pmod("_place", F.lit(1 << TASK_SHIFT))
        repairs = [
            {
                "source": workspace.sources[source],
                "first": first,
                "last": last,
                "rows": count,
                "step": step,
            }
            for source, _, step, first, last, count in sorted(
                shifted.agg(F.min(number), F.max(number), F.count("*")).collect()
            )
        ]
        total = fits.frame.agg(F.sum(F.round(F.col("score") * 1e4).cast("long"))).collect()[0][0]
        workspace.facts[self.name] = fits.rows and (total / 1e4 / fits.rows, repairs)
        return Matched(fits.frame.where("reason IS NOT NULL").select(*MATCHES.names))

    def judge(self, evidence: Evidence) -> Outcome:
        if not evidence.facts:
            return Outcome(
                "skipped", {}, "not measured: no row has vectors of a prompt and an answer"
            )
        mean, repairs = evidence.facts
        notes = [
            f"the answers of records {own['first']:,} to {own['last']:,} of {own['source']} "
            "are one row "
            + (
                "too low: move them up by one"
                if own["step"] > 0
                else "too high: move them down by one"
            )
            for own in repairs
        ]
        metrics = {"mean_cosine": mean, **evidence.by_reason()}
        return Outcome("warn" if notes else "pass", metrics, message_of(notes), {"shifts": repairs})
