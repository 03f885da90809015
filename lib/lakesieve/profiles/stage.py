"""The stage that profiles a run's rows, and finds what to compare them with."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakesieve.engine import delta_log
from lakesieve.lake.tables import PROFILES
from lakesieve.profiles import profile
from lakesieve.profiles.measuring import profile_of
from lakesieve.profiles.profile import Profile
from lakesieve.stages.kinds import STANDING, Survey
from lakesieve.stages.workspace import Workspace
from lakesieve.storage.places import Place


@dataclass(frozen=True, eq=False)
class Profiles:
    own: Profile
    # Of the rows that the run appends to.
    held: Profile | None
    baseline: Profile | None
    identifiers: frozenset[str]

    def stored(self) -> str:
        """That of all rows that the table now has."""
        return profile.dumps(profile.added(self.held or {}, self.own))


@dataclass(frozen=True)
class Profiling(Survey):
    slices: Sequence[str]
    # A file of the baseline's profile: this stage goes to every task.
    baseline: Place | None

    def survey(self, rows: DataFrame, workspace: Workspace) -> Counter[Any]:
        workspace.announce("profiling")
        kept, held = rows.where(STANDING), None
        own = profile_of(kept.where(~F.col("_published")), self.slices, workspace)
        if workspace.reads_all_held:
            held = profile_of(kept.where("_published"), self.slices, workspace)
        elif workspace.held is not None and workspace.earlier_run:
            held = stored_profile(workspace.earlier_run)
        baseline = profile.loads(self.baseline.read_bytes().decode()) if self.baseline else held
        named = frozenset(filter(None, [workspace.options.id, workspace.options.time]))
        return Counter([Profiles(own, held, baseline, named)])


def stored_profile(run: Place) -> Profile | None:
    """Of a lake's `runs/RUN_ID`."""
    table = run.parents[1] / PROFILES.name
    if not delta_log.exists(table):
        return None
    found = pa.table(delta_log.rows_of_run(table, run.name))["profile"].drop_null()
    return profile.loads(found[0].as_py()) if len(found) else None
