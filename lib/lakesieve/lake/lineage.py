"""The runs behind a table's rows, through every lake that they passed."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from lakesieve.engine import delta_log
from lakesieve.lake import runs
from lakesieve.lake.folder import Lake, is_lake
from lakesieve.lake.runs import Summary
from lakesieve.lake.tables import DATA
from lakesieve.storage.places import place_of

# As a summary describes it: a path, with a hash or a version.
Input = dict[str, Any]


@dataclass
class Lineage:
    # Oldest first, each with its `lake`.
    runs: list[Summary] = field(default_factory=list)
    # The inputs that are not lakes, or whose lakes are gone.
    origins: list[Input] = field(default_factory=list)

    def last(self, job: str) -> Summary | None:
        return next((own for own in reversed(self.runs) if own["job"] == job), None)

    @property
    def own_redaction(self) -> dict[str, Any] | None:
        """That of the last lake."""
        return self.runs[-1]["redaction"] if self.runs else None

    @property
    def redacting(self) -> Summary | None:
        return next((own for own in reversed(self.runs) if own["redaction"]), None)


def lake_of(source: Input) -> Lake | None:
    if source.get("version") is None or not source["path"]:
        return None
    table = place_of(source["path"])
    return Lake(table.parent) if table.name == DATA.name and is_lake(table.parent) else None


def traced(inputs: Iterable[Input]) -> Lineage:
    lineage, seen = Lineage(), set()
    # Each with the run that read it. Run ids start with a digit.
    waiting = [(own, "later") for own in inputs][::-1]
    while waiting:
        source, reader = waiting.pop()
        if (key := repr(source)) in seen:
            continue
        seen.add(key)
        lake = lake_of(source)
        if not (behind := lake and _behind(lake, source["version"], reader)):
            lineage.origins.append(source)
            continue
        known = {own["run_id"] for own in lineage.runs}
        lineage.runs += [r | {"lake": str(lake.path)} for r in behind if r["run_id"] not in known]
        reading = (run for run in behind if not run.get("revision"))
        waiting += [(own, run["run_id"]) for run in reading for own in run["inputs"]][::-1]
    lineage.runs.sort(key=lambda own: own["run_id"])
    return lineage


def _behind(lake: Lake, version: int, reader: str) -> list[Summary]:
    """Where the log has expired, the reader is taken to have got the newest version."""
    if not delta_log.exists(table := lake.table(DATA)):
        return []
    later = delta_log.runs_after(table, version)
    earlier = (run for run in lake.summaries() if run["run_id"] < min([reader, *later]))
    return runs.behind(earlier)
