"""Pictures that are missing, broken or repeated, or that do not show what their text says."""

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any, ClassVar

import pyarrow as pa
from pydantic import Field
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakesieve.matching.ranking import followers
from lakesieve.models.neural import Model, require_extra
from lakesieve.records import cells
from lakesieve.records.images import BROKEN, MISSING, REDACTED, REMOTE
from lakesieve.records.options import Path
from lakesieve.records.originals import require_free
from lakesieve.stages.checks import Check, Evidence, Outcome
from lakesieve.stages.kinds import FitStage, Matched, MatchStage, SideReader, Stage, marked
from lakesieve.stages.rows import Rows
from lakesieve.stages.workspace import Workspace

if TYPE_CHECKING:
    from lakesieve.meaning.pictures import Pictures

REASONS = ("duplicate_image", "low_clip_score", "low_confidence", "caption_conflict")
DUPLICATE, UNLIKE, UNSURE, CONFLICT = REASONS
CLIP_SCORE = "clip_score"


class Images(Check, FitStage, MatchStage):
    """Removes rows whose picture is missing or broken. It marks repeated pictures and, given
    models, those that do not fit their text."""

    name = "images"
    dimension = "validity"
    advice = "If the pictures are elsewhere, set `images.folder`."
    column: str | None = Field(None, description="The column of paths, bytes or `data:` URIs.")
    folder: Path = Field(None, description="Where paths start; by default beside the row's file.")
    clip: Path = Field(None, description="A CLIP model, such as `openai/clip-vit-base-patch32`.")
    min_clip_score: float = Field(0.25, description="Mark a pair whose cosine is lower.")
    confidence: str | None = Field(None, description="A column with your own confidence in a pair.")
    min_confidence: float = Field(0.5, description="Mark a pair with less.")
    captioner: Path = Field(None, description="A model that writes captions, such as BLIP.")
    min_caption_cosine: float = Field(0.3, description="Mark a text that is less like the caption.")

    columns: ClassVar[pa.Schema] = pa.schema({"_confidence": pa.float64()})

    def is_on(self) -> bool:
        return bool(self.column)

    def reasons(self) -> Sequence[str]:
        return MISSING, BROKEN, REMOTE, REDACTED, *REASONS

    def needed_columns(self) -> Sequence[str]:
        return [*filter(None, [self.column, self.confidence])]

    def added_columns(self) -> Mapping[str, pa.DataType]:
        return {CLIP_SCORE: pa.float64()} if self.clip else {}

    def fitted(self, read: SideReader, workspace: Workspace) -> Stage:
        require_extra("--image")
        names = {"clip": self.clip, "captioner": self.captioner}
        workspace.facts[self.name] = {key: Model.located(own) for key, own in names.items() if own}
        return self

    def describe(self, rows: Rows) -> dict[str, Any]:
        for name in self.added_columns():
            require_free(rows.batch, name, "rename it")
        return (
            {"_confidence": cells.numbers(rows.batch, self.confidence)} if self.confidence else {}
        )

    def match(self, rows: DataFrame, workspace: Workspace) -> Matched:
        from lakesieve.meaning.pictures import Pictures

        pictures = Pictures(self.column or "", self.folder)
        new = rows.where("NOT _published").select(
            "_row", "_id", "_place", "_published", "_confidence"
        )
        seen = pictures.seen(new, workspace).join(new, "_row").withColumn("_merit", F.lit(0.0))
        good, is_remote = (
            seen.where("reason IS NULL").drop("reason", "detail"),
            F.col("reason") == REMOTE,
        )
        repeated = followers(good, workspace, "_likeness").withColumn("_published", F.lit(False))
        findings = [
            marked(seen.where(F.col("reason").isin(MISSING, BROKEN)), F.col("reason"), "drop"),
            marked(seen.where(F.col("reason") == REDACTED), REDACTED, "review"),
            marked(seen.where(is_remote), REMOTE, None),
            marked(
                repeated.withColumn("detail", F.lit("Another row has this picture.")),
                DUPLICATE,
                "review",
            ),
            self._below(
                good.withColumn("score", F.col("_confidence")),
                self.min_confidence,
                UNSURE,
                "Its confidence",
            ),
            *self._by_captions(pictures, good, workspace),
        ]
        added = None
        if model := workspace.facts[self.name].get("clip"):
            scored = pictures.clip_scores(good, model, workspace).join(good, "_row")
            findings.append(self._below(scored, self.min_clip_score, UNLIKE, "Its CLIP score"))
            added = scored.select("_row", F.col("score").alias(f"_added_{CLIP_SCORE}"))
        return Matched(reduce(DataFrame.union, findings), added=added)

    def _by_captions(
        self, pictures: "Pictures", good: DataFrame, workspace: Workspace
    ) -> Iterator[DataFrame]:
        from lakesieve.meaning.embedding import embedder

        if model := workspace.facts[self.name].get("captioner"):
            scored = pictures.caption_scores(good, model, embedder(workspace), workspace)
            own = scored.where(F.col("score") < self.min_caption_cosine).join(good, "_row")
            detail = F.concat(F.lit("A model describes the picture as: "), "text")
            yield marked(own.withColumn("detail", detail), CONFLICT, "review")

    @staticmethod
    def _below(rows: DataFrame, least: float, reason: str, name: str) -> DataFrame:
        own = rows.where(F.col("score") < least).withColumn(
            "detail", F.lit(f"{name} is under {least:g}.")
        )
        return marked(own, reason, "review")

    def judge(self, evidence: Evidence) -> Outcome:
        found, details = (
            evidence.by_reason(),
            {key: own.described() for key, own in evidence.facts.items()},
        )
        missing, remote = found.get(MISSING, 0), found.get(REMOTE, 0)
        if evidence.share(missing) > 0.5:
            return Outcome("fail", found, f"the pictures of {missing:,} rows are missing", details)
        note = (
            f"the pictures of {remote:,} rows are on the web, and were not checked"
            if remote
            else None
        )
        return Outcome("warn" if note else "pass", found, note, details)
