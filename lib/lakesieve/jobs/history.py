"""The rows that the lake already holds, and the sketches by which an append finds them."""

import shlex
import unicodedata
from dataclasses import replace
from functools import reduce
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakesieve.engine import delta_log
from lakesieve.engine.base import quoted
from lakesieve.engine.parts import Written
from lakesieve.errors import InputError
from lakesieve.jobs import identity
from lakesieve.jobs.inputs import Inputs, TableInput, table_input
from lakesieve.jobs.job import Job
from lakesieve.jobs.reading import Intake
from lakesieve.lake.folder import Lake
from lakesieve.lake.tables import DATA, SKETCHES
from lakesieve.records.layouts import folded
from lakesieve.stages.checks import named_stages, ran
from lakesieve.stages.kinds import STANDING, Sketching
from lakesieve.stages.workspace import Workspace

# Raise the number when tokens, shingles, bands or prompt hashes change: lakes are sketched anew.
METHOD = f"1, Unicode {unicodedata.unidata_version}"
# These leave every row as it was, or gone. A sketch that finds no row does no harm.
HARMLESS_OPERATIONS = ("OPTIMIZE", "VACUUM", "SET TBLPROPERTIES", "DELETE", "REORG")


class History:
    def __init__(self, job: Job, lake: Lake, workspace: Workspace) -> None:
        self.job, self.lake, self.workspace = job, lake, workspace
        self.stages = {n: s for n, s in named_stages(job.checks) if isinstance(s, Sketching)}
        self.path = job.target.path if job.target else lake.table(DATA)
        last = lake.last_published(job.target and job.target.path) or {}
        workspace.earlier_checks = last.get("checks", {})
        workspace.earlier_run = lake.runs / last["run_id"] if last else None
        # The published rows, if the run appends to any, and whether their sketches can be used.
        self.table: TableInput | None = None
        self.is_sketched = False
        if job.appends and delta_log.exists(self.path):
            self.table = self._opened()
            if stored := last.get("data", {}).get("sketches"):
                self._require_same_settings(stored["settings"], last["job"])
                operations = lake.operations_since(last["run_id"])
                is_intact = all(own.startswith(HARMLESS_OPERATIONS) for own in operations)
                self.is_sketched = (
                    is_intact and self._missed_nothing() and stored == self.described(0)
                )
            workspace.reads_all_held = not (self.is_sketched or job.target)

    def _opened(self) -> TableInput:
        loaded, workspace = delta_log.load(self.path), self.workspace
        frame = workspace.workers.read_delta(self.path, loaded.version())
        workspace.held, workspace.held_rows = frame, delta_log.row_count(loaded)
        if self.job.target:
            # It has no sketches, so what the stages need of it is read for every write.
            needed = (n for n in frame.columns if any(s.reads(n) for s in self.stages.values()))
            frame = frame.select(*map(quoted, needed))
        rows = table_input(str(self.path), loaded.version(), frame, self.job.options)
        return replace(rows, published=True)

    def _missed_nothing(self) -> bool:
        """A check that sums up all the rows, and was off, has to see them all once."""
        summing = (
            check.name for check in self.job.checks if check.sums_all_rows and check.stages()
        )
        if any(check.needs_held_rows and check.stages() for check in self.job.checks):
            return False
        return all(ran(name, self.workspace.earlier_checks) for name in summing)

    @property
    def stores_sketches(self) -> bool:
        return bool(self.stages) and not self.job.target

    def described(self, commits: int) -> dict[str, Any] | None:
        """What a later append needs to know of the sketches, after so many more commits."""
        serial = delta_log.serial_of(self.lake.table(SKETCHES)) + commits
        own = {"serial": serial, "method": METHOD, "settings": self._settings()}
        return own if self.stores_sketches else None

    def _settings(self) -> dict[str, dict[str, Any]]:
        return {
            check: {
                name: [*map(folded, value)] if isinstance(value, tuple) else value
                for name, value in stage.sketch_settings(self.job.options).items()
            }
            for check, stage in self.stages.items()
        }

    def _require_same_settings(self, stored: dict[str, dict[str, Any]], job: str) -> None:
        path = shlex.quote(str(self.lake.path))
        for check, settings in self._settings().items():
            for name, value in settings.items() if check in stored else ():
                if (held := stored[check].get(name)) != value and self.stages[check].is_binding:
                    raise InputError(
                        f"the lake was sketched with {name} {_shown(held)}, not {_shown(value)}: "
                        f"append with the same, or first run `lakesieve {job} {path} --out {path} "
                        "--replace` with the new setting"
                    )

    def recall(self, intake: Intake, carried: bool) -> None:
        """Read the published rows that the new ones may repeat: all, if there are no sketches."""
        assert self.table
        workspace, table = self.workspace, self.table
        if self.is_sketched:
            workspace.announce("looking up stored sketches")
            with workspace.engine.running():
                ids = self._related(identity.with_unique_ids(intake.rows(), carried, workspace))
            if not ids.rows:
                return
            wanted = workspace.workers.read(ids).withColumn("_wanted_row", F.lit(True))
            marked = workspace.workers.attach(table.frame, wanted, "_id")
            # A row that another writer added may have no id to be found by.
            found = marked.where(F.col("_wanted_row").isNotNull() | F.col("_id").isNull())
            table = replace(table, frame=found.select(*map(quoted, table.frame.columns)))
        if table.form.schema.names:
            workspace.announce("reading published rows")
            intake.read(Inputs([table]))

    def _related(self, rows: DataFrame) -> Written:
        engine, path = self.workspace.engine, self.lake.table(SKETCHES)
        stored = engine.read_delta(path, delta_log.load(path).version())
        own, key = self._sketches(rows.where(~F.col("_unread"))), F.explode("keys").alias("key")
        similar = own.select(key).distinct().join(stored.select("_id", key), "key").select("_id")
        known = rows.select("_id").join(stored.select("_id"), "_id")
        return engine.write(similar.union(known).distinct(), self.workspace.folder(), False)

    def _sketches(self, rows: DataFrame) -> DataFrame:
        return reduce(
            DataFrame.union, (s.sketches(rows, self.workspace) for s in self.stages.values())
        )

    def sketches_to_store(self, rows: DataFrame) -> DataFrame:
        kept = rows.where(STANDING)
        return self._sketches(kept.where(~F.col("_published")) if self.is_sketched else kept)


def _shown(value: Any) -> str:
    return (", ".join(value) if isinstance(value, list) else str(value or "")) or "unset"
