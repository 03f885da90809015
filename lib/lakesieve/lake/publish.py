"""Publishing a run whole or not at all, and finishing or undoing one that was cut off.

A run works in `pending/RUN_ID`. It stages its summary there, appends to the per-run tables, and
commits `data`: that is the commit point. Moving the summary to `runs/` ends it, and is the commit
point of a run that publishes no data.
"""

import json
import secrets
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from lakesieve.engine import delta_log
from lakesieve.engine.base import Engine
from lakesieve.engine.delta_log import Commit
from lakesieve.engine.parts import Written
from lakesieve.errors import InputError
from lakesieve.lake.folder import SUMMARY, Lake
from lakesieve.lake.locks import Confirm
from lakesieve.lake.tables import BY_RUN, DATA, Table
from lakesieve.storage import places, temporary
from lakesieve.storage.places import Place


@dataclass(frozen=True)
class Run:
    lake: Lake
    id: str
    engine: Engine
    confirm: Confirm
    # Where the lake is in S3 and all tasks run here, scratch need not make the trip.
    local_scratch: Path | None = None

    @property
    def folder(self) -> Place:
        return self.lake.pending / self.id

    @property
    def scratch(self) -> Place:
        return self.local_scratch or self.folder / "scratch"

    def next_commit(self, table: Table, overwrite: bool = False) -> Commit:
        path = self.lake.table(table)
        serial = delta_log.serial_of(path) + 1
        return Commit(path, self.id, overwrite, serial, is_data=table == DATA, confirm=self.confirm)


@contextmanager
def begin(lake: Lake, engine: Engine) -> Iterator[Run]:
    """Hold the lake for one run. Whatever happens in it, `_recover` leaves the lake whole."""
    temporary.sweep()
    with lake.locked() as confirm:
        name = f"{datetime.now(UTC):%Y%m%dT%H%M%S%f}-{secrets.token_hex(3)}"
        _recover(run := Run(lake, name, engine, confirm))
        if engine.is_local and not isinstance(lake.path, Path):
            run = replace(run, local_scratch=temporary.new_folder())
        try:
            run.scratch.mkdir(parents=True, exist_ok=True)
            yield run
        except BaseException as error:
            _clear_up(run, isinstance(error, Exception) or engine.name == "embedded")
            raise
        _remove_if_empty(lake.pending)


def publish(
    run: Run,
    tables: dict[str, Written],
    summary: dict[str, Any],
    files: Mapping[str, bytes],
    data: Commit,
    replaced: Collection[Table],
) -> None:
    for name, content in files.items():
        (run.folder / name).write_bytes(content)
    places.write_whole(run.folder / SUMMARY, spelt(summary))
    for table in BY_RUN:
        if table.name in tables:
            run.confirm()
            run.engine.commit(tables[table.name], run.next_commit(table, table in replaced))
    run.confirm()
    if summary["published"]:
        run.engine.commit(tables[DATA.name], data)
    try:
        run.confirm()
        _finish(run)
    except (OSError, InputError) as error:
        if not summary["published"]:
            raise
        raise OSError(
            f"the data is published, and the next run will file its summary: {error}"
        ) from error


def spelt(document: Mapping[str, Any]) -> bytes:
    return (json.dumps(document, indent=2, ensure_ascii=False) + "\n").encode()


def _clear_up(run: Run, has_stopped: bool) -> None:
    """What fails here is left to the next run, and must not hide why this one failed."""
    with suppress(Exception):
        # After Ctrl-C, Spark may still be committing.
        if has_stopped or not (run.folder / SUMMARY).exists():
            # First, since the disk may be full.
            places.remove_tree(run.scratch)
            _recover(run)


def _recover(by: Run) -> None:
    for folder in sorted((own for own in by.lake.pending.glob("*") if own.is_dir()), key=str):
        by.confirm()
        run = replace(by, id=folder.name, local_scratch=None)
        if (run.lake.runs / run.id / SUMMARY).exists():
            places.remove_tree(folder)
            continue
        for table in (*BY_RUN, DATA) if (folder / SUMMARY).exists() else ():
            delta_log.fence(run.lake.table(table), run.id)
        if _is_committed(run):
            _finish(run)
        else:
            _undo(run)
    _remove_if_empty(by.lake.pending)


def _remove_if_empty(folder: Place) -> None:
    if not any(own.is_dir() for own in folder.glob("*")):
        places.remove_tree(folder)


def _is_committed(run: Run) -> bool:
    if not (run.folder / SUMMARY).exists():
        return False
    summary = json.loads((run.folder / SUMMARY).read_bytes())
    if not summary["published"]:
        return False
    data = summary["data"]
    table = places.place_of(data.get("table") or run.lake.table(DATA))
    return bool(delta_log.serial_of(table, data.get("writer", delta_log.APP_ID)) >= data["serial"])


def _finish(run: Run) -> None:
    places.remove_tree(run.scratch)
    run.lake.runs.mkdir(exist_ok=True)
    places.move_folder(run.folder, run.lake.runs / run.id, last=SUMMARY)


def _undo(run: Run) -> None:
    places.remove_tree(run.scratch)
    if (run.folder / SUMMARY).exists():
        for table in (*BY_RUN, DATA):
            path = run.lake.table(table)
            if not delta_log.exists(path):
                places.remove_tree(path)
            elif table in BY_RUN:
                run.engine.delete_run(path, run.id)
            delta_log.remove_unfinished(path)
            places.remove_tree(delta_log.run_folder(path, run.id))
        places.remove_tree(run.lake.runs / run.id)
        (run.folder / SUMMARY).unlink()
    # Renamed first, since tasks that are still running would keep adding files.
    folder = run.folder
    places.remove_tree(folder.rename(f"{folder}-undone") if isinstance(folder, Path) else folder)
