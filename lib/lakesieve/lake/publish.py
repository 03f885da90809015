"""Publishing a run whole or not at all, and finishing or undoing one that was cut off.

A run works in `pending/RUN_ID`. It stages its summary there, appends to the per-run tables, and
commits `data`: that is the commit point. Moving the folder to `runs/` ends it, and is the commit
point of a run that publishes no data.
"""

import json
import os
import secrets
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from lakesieve.engine import delta_log
from lakesieve.engine.base import Engine
from lakesieve.engine.delta_log import Commit
from lakesieve.engine.parts import Written
from lakesieve.lake.folder import SUMMARY, Lake
from lakesieve.lake.tables import BY_RUN, DATA, TABLES, Table


@dataclass(frozen=True)
class Run:
    lake: Lake
    id: str

    @property
    def folder(self) -> Path:
        return self.lake.pending / self.id

    @property
    def scratch(self) -> Path:
        return self.folder / "scratch"

    def next_commit(self, table: Table, overwrite: bool = False) -> Commit:
        path = self.lake.table(table)
        return Commit(path, self.id, overwrite, delta_log.serial_of(path) + 1)


@contextmanager
def begin(lake: Lake) -> Iterator[Run]:
    """Hold the lake for one run. Whatever happens in it, `recover` leaves the lake whole."""
    with lake.locked():
        recover(lake)
        run = Run(lake, f"{datetime.now(UTC):%Y%m%dT%H%M%S%f}-{secrets.token_hex(3)}")
        run.scratch.mkdir(parents=True)
        try:
            yield run
        except KeyboardInterrupt:
            # Spark may still be committing, so a staged run is left for the next one to judge.
            if not (run.folder / SUMMARY).exists():
                recover(lake)
            raise
        except Exception:
            recover(lake)
            raise
        recover(lake)


def publish(
    run: Run,
    engine: Engine,
    tables: dict[str, Written],
    summary: dict[str, Any],
    data: Commit,
    replaced: Collection[Table],
) -> None:
    _stage(run, summary)
    for table in BY_RUN:
        if table.name in tables:
            delta_log.commit_files(tables[table.name], run.next_commit(table, table in replaced))
    # Users set their own Delta features on `data`, so it gets the engine's own writer.
    if summary["published"]:
        engine.commit(tables[DATA.name], data)
    _finish(run)


def recover(lake: Lake) -> None:
    for folder in sorted(filter(Path.is_dir, lake.pending.glob("*"))):
        run = Run(lake, folder.name)
        if _is_committed(run):
            _finish(run)
        else:
            _undo(run)
    shutil.rmtree(lake.pending, ignore_errors=True)


def _stage(run: Run, summary: dict[str, Any]) -> None:
    partial = run.scratch / SUMMARY
    with partial.open("w", encoding="utf-8") as file:
        print(json.dumps(summary, indent=2, ensure_ascii=False), file=file, flush=True)
        os.fsync(file.fileno())
    partial.rename(run.folder / SUMMARY)


def _is_committed(run: Run) -> bool:
    if not (run.folder / SUMMARY).exists():
        return False
    summary = json.loads((run.folder / SUMMARY).read_bytes())
    if not summary["published"]:
        return False
    data = summary["data"]
    table = Path(data.get("table") or run.lake.table(DATA))
    return bool(delta_log.serial_of(table, data.get("writer", delta_log.APP_ID)) >= data["serial"])


def _finish(run: Run) -> None:
    shutil.rmtree(run.scratch, ignore_errors=True)
    run.lake.runs.mkdir(exist_ok=True)
    run.folder.rename(run.lake.runs / run.id)


def _undo(run: Run) -> None:
    if (run.folder / SUMMARY).exists():
        for table in TABLES:
            path = run.lake.table(table)
            if not delta_log.exists(path):
                shutil.rmtree(path, ignore_errors=True)
            elif table in BY_RUN:
                delta_log.delete_run(path, run.id)
            shutil.rmtree(delta_log.run_folder(path, run.id), ignore_errors=True)
    # Renamed first, since tasks that are still running would keep adding files.
    (run.folder / SUMMARY).unlink(missing_ok=True)
    shutil.rmtree(run.folder.rename(f"{run.folder}-undone"), ignore_errors=True)
