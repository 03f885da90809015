"""A lake's runs, kept up to date from its new summaries."""

import json
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

# Enough to tell the usual gap between a job's runs.
KEPT_RUNS = 20


@dataclass
class JobRuns:
    last: dict[str, Any]
    times: list[float] = field(default_factory=list)
    last_success: float | None = None


@dataclass
class LakeState:
    path: Path
    jobs: dict[str, JobRuns] = field(default_factory=dict)
    seen: set[str] = field(default_factory=set)

    def refreshed(self) -> "LakeState":
        (self.path / "lakesieve.json").stat()
        runs = self.path / "runs"
        names = (
            {own.name for own in runs.iterdir() if own.name[:1].isdigit()}
            if runs.exists()
            else set()
        )
        if self.seen - names:
            return LakeState(self.path).refreshed()
        for name in sorted(names - self.seen):
            self._add(json.loads((runs / name / "summary.json").read_bytes()))
            self.seen.add(name)
        return self

    def _add(self, summary: dict[str, Any]) -> None:
        own = self.jobs.setdefault(summary["job"], JobRuns(summary))
        time = datetime.fromisoformat(summary["judged_at"]).timestamp()
        own.last, own.times = summary, [*own.times, time][-KEPT_RUNS:]
        if summary["verdict"] != "fail":
            own.last_success = time
