"""A lake's runs, kept up to date from its new summaries."""

import json
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from lakesieve.storage.places import Place

# Enough to tell the usual gap between a job's runs.
KEPT_RUNS = 20


@dataclass
class JobRuns:
    last: dict[str, Any]
    times: list[float] = field(default_factory=list)
    last_success: float | None = None


@dataclass
class LakeState:
    path: Place
    jobs: dict[str, JobRuns] = field(default_factory=dict)
    has_data: bool = False
    seen: set[str] = field(default_factory=set)

    def refreshed(self) -> "LakeState":
        (self.path / "lakesieve.json").stat()
        runs = self.path / "runs"
        names = {own.name for own in runs.glob("[0-9]*")}
        if self.seen - names:
            return LakeState(self.path).refreshed()
        for name in sorted(names - self.seen):
            # In S3, the summary is the last of a run's files to arrive.
            if (summary := runs / name / "summary.json").exists():
                self._add(json.loads(summary.read_bytes()))
                self.seen.add(name)
        # A lake that has only been audited has no `data` to be down.
        self.has_data = (self.path / "data").exists() or any(
            own.last["published"] and "table" not in own.last["data"] for own in self.jobs.values()
        )
        return self

    def _add(self, summary: dict[str, Any]) -> None:
        own = self.jobs.setdefault(summary["job"], JobRuns(summary))
        time = datetime.fromisoformat(summary["judged_at"]).timestamp()
        own.last, own.times = summary, [*own.times, time][-KEPT_RUNS:]
        if summary["verdict"] != "fail":
            own.last_success = time
