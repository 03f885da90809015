"""Rows that are about other things than a baseline's."""

from typing import TYPE_CHECKING

from pydantic import Field
from pyspark.sql import DataFrame

from lakesieve.errors import InputError
from lakesieve.kernels.jit import Array
from lakesieve.lake.folder import SUMMARY
from lakesieve.records.options import Baseline, Path
from lakesieve.stages.checks import Check, Evidence, Outcome, Status
from lakesieve.stages.kinds import (
    MATCHES,
    FitStage,
    Matched,
    MatchStage,
    SideReader,
    Stage,
    TableStage,
)
from lakesieve.stages.workspace import Workspace
from lakesieve.storage.places import place_of

if TYPE_CHECKING:
    from lakesieve.meaning.embedding import Embedder

ADAPTER, FEATURE = "adapter.npz", "embedding"
LEAST_ROWS, FALSE_ALARMS = 10, 0.01


class EmbeddingDrift(Check, FitStage, MatchStage):
    """Compares the rows' vectors with the baseline's, or on append with the lake's. Past the limit
    it saves an affine adapter that maps them back, and says how much distance is left."""

    name = "embedding_drift"
    advice = "Find out what the new rows are about, before you train on them."
    needs_held_rows = True
    enabled: bool = Field(False, description="Compare vectors. `semantic` turns it on.")
    baseline: Path = Field(None, description="A file or table; by default that of `drift`.")
    limit: float = Field(
        0.1, ge=0, description="In standard deviations, beyond the distance that chance gives."
    )
    sample: int = Field(
        2000, ge=LEAST_ROWS, le=50_000, description="About how many rows of each side."
    )

    def fitted(self, read: SideReader, workspace: Workspace) -> Stage:
        from lakesieve.meaning.embedding import embedder

        workspace.facts[self.name] = sides = {}
        if self.baseline:
            if (place_of(self.baseline) / SUMMARY).is_file():
                raise InputError("--semantic needs the baseline's rows: give LAKE@vN, not a run")
            with read(Baseline(path=self.baseline), TableStage()) as table:
                sides["baseline"] = self._sample(table.rows, embedder(workspace), table.workspace)
        return self

    def _sample(self, rows: DataFrame, by: "Embedder", workspace: Workspace) -> Array:
        from lakesieve.meaning.embedding import collected, sampled, topics

        own = sampled(rows.select("_row", "_id"), self.sample)
        return topics(collected(own.join(by.vectors(own, workspace), "_row")))

    def match(self, rows: DataFrame, workspace: Workspace) -> Matched:
        from lakesieve.meaning.embedding import embedder

        sides, by = workspace.facts[self.name], embedder(workspace)
        if not sides and workspace.held is not None:
            sides["baseline"] = self._sample(rows.where("_published"), by, workspace)
        if sides:
            sides["new"] = self._sample(rows.where("NOT _published"), by, workspace)
        return Matched(workspace.engine.empty(MATCHES))

    def judge(self, evidence: Evidence) -> Outcome:
        from lakesieve.meaning import shifting

        if not (sides := evidence.facts):
            return Outcome("skipped", {}, "there is no baseline")
        new, baseline = sides["new"], sides["baseline"]
        if min(len(new), len(baseline)) < LEAST_ROWS:
            status: Status = "error" if evidence.audit else "skipped"
            return Outcome(status, {}, f"embedding drift needs {LEAST_ROWS} rows with text a side")
        if new.shape[1] != baseline.shape[1]:
            return Outcome("error", {}, "the baseline's vectors have another length")
        own = shifting.distance(new, baseline)
        drifted = own.excess >= self.limit and own.p_value <= FALSE_ALARMS
        metrics = {
            "distance": own.excess,
            "sliced_wasserstein": own.sliced,
            "by_chance": own.by_chance,
            "p_value": own.p_value,
        }
        feature = {"drifted": drifted, "distance": own.excess, "limit": self.limit}
        if not drifted:
            return Outcome("pass", metrics, details={"features": {FEATURE: feature}})
        metrics["distance_left"] = left = shifting.left_after_adapting(new, baseline).excess
        return Outcome(
            "fail" if evidence.audit else "warn",
            metrics,
            f"the embeddings drifted ({own.excess:.3g}, limit {self.limit:g}); "
            f"with the {ADAPTER} beside the report, {left:.3g} is left",
            {"features": {FEATURE: feature}},
            files={ADAPTER: shifting.Adapter.fitted(new, baseline).saved()},
        )
