"""What reviewers have decided."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from pydantic import Field
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakesieve.lake import acceptance
from lakesieve.lake.applying import Applying
from lakesieve.lake.decisions import DecisionLog
from lakesieve.lake.tables import DECISIONS
from lakesieve.stages.checks import Check, Evidence, Outcome
from lakesieve.stages.kinds import FitStage, Matched, SideReader, Stage
from lakesieve.stages.workspace import Workspace


class Decisions(Check, FitStage):
    """Applies what people decided in `lakesieve review`: rows to keep, restore, drop, relabel or
    correct. A row whose content has changed since is marked for review again."""

    name = "decisions"
    advice = "Open `lakesieve review`, and decide again on the rows that changed."
    enabled: bool = Field(True, description="Apply reviewers' decisions.")

    def fitted(self, read: SideReader, workspace: Workspace) -> Stage:
        assert workspace.lake
        (log := DecisionLog(workspace.lake / DECISIONS.name)).refresh()
        if not (log.decisions or workspace.revises):
            return Stage()
        figures = _Figures(log.on_data, acceptance.estimates(log.decisions))
        drawn = [own.row for own in acceptance.latest(log.decisions)[0]]
        return _Reviewed(dict(log.by_record), "duplicates" in workspace.checks, figures, drawn)

    def judge(self, evidence: Evidence) -> Outcome:
        if not evidence.state:
            return Outcome("skipped", {}, "no one has reviewed a row")
        (figures,), changed = evidence.state, evidence.count("review")
        metrics = {"decisions": figures.decisions, **evidence.by_reason()}
        for fault, own in (figures.sample or {}).get("rates", {}).items():
            metrics |= {f"sample_{fault}_{name}": own[name] for name in ("rate", "low", "high")}
        note = f"rows that changed since they were reviewed: {changed:,}" if changed else None
        return Outcome("warn" if note else "pass", metrics, note, {"sample": figures.sample})


@dataclass(frozen=True, eq=False)
class _Figures:
    decisions: int
    sample: dict[str, Any] | None


@dataclass(frozen=True)
class _Reviewed(Applying):
    figures: _Figures
    drawn: Sequence[str]

    def match(self, rows: DataFrame, workspace: Workspace) -> Matched:
        is_current = self._sample_is_current(rows, workspace)
        figures = self.figures if is_current else replace(self.figures, sample=None)
        return replace(super().match(rows, workspace), state=Counter([figures]))

    def _sample_is_current(self, rows: DataFrame, workspace: Workspace) -> bool:
        """A sample says nothing of rows that have replaced those that it was drawn from."""
        if not (sample := self.figures.sample):
            return False
        if workspace.held is None:
            return 2 * rows.where(F.col("_id").isin(*self.drawn)).count() >= len(self.drawn)
        earlier = workspace.earlier_checks.get(Decisions.name, {}).get("details", {})
        is_new = workspace.earlier_run and workspace.earlier_run.name <= sample["run_id"]
        return bool(is_new or earlier.get("sample"))
