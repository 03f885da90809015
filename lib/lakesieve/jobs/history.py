"""The rows that the lake already holds, and the sketches by which an append finds them."""

import shlex
import unicodedata
from dataclasses import replace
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
from lakesieve.jobs.judging import STANDING
from lakesieve.jobs.reading import Intake
from lakesieve.lake.folder import Lake
from lakesieve.lake.publish import Run
from lakesieve.lake.tables import DATA, SKETCHES, Table
from lakesieve.records.layouts import folded
from lakesieve.stages.kinds import Sketching, named_stages
from lakesieve.stages.workspace import Workspace

# Raise the number when tokens, shingles, bands or prompt hashes change: lakes are sketched anew.
METHOD = f"1, Unicode {unicodedata.unidata_version}"
# These leave every row as it was, or gone. A sketch that finds no row does no harm.
HARMLESS_OPERATIONS = ("OPTIMIZE", "VACUUM", "SET TBLPROPERTIES", "DELETE", "REORG")


class History:
    def __init__(self, job: Job, lake: Lake, workspace: Workspace) -> None:
        self.job, self.lake, self.workspace = job, lake, workspace
        sketching = (own for own in named_stages(job.checks) if isinstance(own[1], Sketching))
        self.check, stage = next(sketching, ("", None))
        self.stage = stage if isinstance(stage, Sketching) else None
        # The published rows, if the run appends to any, and whether their sketches can be used.
        self.table: TableInput | None = None
        self.is_sketched = False
        if job.settings.append and not job.audit and delta_log.exists(lake.table(DATA)):
            self._open()

    def _open(self) -> None:
        path, workspace = self.lake.table(DATA), self.workspace
        loaded = delta_log.load(path)
        frame = workspace.workers.read_delta(path, loaded.version())
        rows = table_input(str(path), loaded.version(), frame, self.job.options)
        self.table = replace(rows, published=True)
        workspace.held, workspace.held_rows = frame, delta_log.row_count(loaded)
        last = self.lake.last_published() or {}
        workspace.held_checks = last.get("checks", {})
        if self.stage and (stored := last.get("data", {}).get("sketches")):
            self._require_same_settings(stored, last["job"])
            self.is_sketched = (
                stored["method"] == METHOD
                and stored["serial"] == delta_log.serial_of(self.lake.table(SKETCHES))
                and all(
                    operation.startswith(HARMLESS_OPERATIONS)
                    for operation in self.lake.operations_since(last["run_id"])
                )
            )

    def _settings(self) -> dict[str, Any]:
        own = self.stage.sketch_settings(self.job.options) if self.stage else {}
        return {k: [*map(folded, v)] if isinstance(v, tuple) else v for k, v in own.items()}

    def _require_same_settings(self, stored: dict[str, Any], job: str) -> None:
        path = shlex.quote(str(self.lake.path))
        if stored["check"] != self.check:
            raise InputError(f"{path} was written by {job}: append with {job}, or use a new --out")
        for name, value in self._settings().items():
            if (held := stored["settings"].get(name)) != value:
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
        workspace.announce("reading published rows")
        intake.read(Inputs([table]))

    def _related(self, rows: DataFrame) -> Written:
        assert self.stage
        engine, path = self.workspace.engine, self.lake.table(SKETCHES)
        stored = engine.read_delta(path, delta_log.load(path).version())
        own = self.stage.sketches(rows.where(STANDING), self.workspace)
        key = F.explode("keys").alias("key")
        similar = own.select(key).distinct().join(stored.select("_id", key), "key").select("_id")
        known = rows.select("_id").join(stored.select("_id"), "_id")
        return engine.write(similar.union(known).distinct(), self.workspace.folder(), False)

    def sketches_to_store(self, rows: DataFrame) -> DataFrame:
        assert self.stage
        kept = rows.where(STANDING)
        own = kept.where(~F.col("_published")) if self.is_sketched else kept
        return self.stage.sketches(own, self.workspace)

    def replaced_tables(self) -> list[Table]:
        return [DATA] * (self.table is None) + [SKETCHES] * (not self.is_sketched)

    def next_version(self, run: Run) -> dict[str, Any]:
        """What a later append needs to know of the `data` that this run publishes."""
        sketches = self.stage and {
            "serial": run.next_commit(SKETCHES).serial,
            "check": self.check,
            "method": METHOD,
            "settings": self._settings(),
        }
        return {"serial": run.next_commit(DATA).serial, "sketches": sketches}


def _shown(value: Any) -> str:
    return (", ".join(value) if isinstance(value, list) else str(value or "")) or "unset"
