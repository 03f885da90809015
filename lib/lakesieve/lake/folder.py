"""A lake's folder: what marks it as one, who may write to it, and what it holds."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

from lakesieve.engine import delta_log
from lakesieve.engine.surroundings import is_databricks
from lakesieve.errors import InputError
from lakesieve.lake import locks
from lakesieve.lake.tables import DATA, FORMAT_VERSION, Table
from lakesieve.storage.objects import ObjectPath
from lakesieve.storage.places import Place, place_of

MARKER = "lakesieve.json"
SUMMARY = "summary.json"
# How `forget` marks its commits, which Delta takes for writes.
FORGETTING = "FORGET"
# deltalake cannot address such a folder, nor Sail such a key.
UNUSABLE, UNUSABLE_IN_S3 = re.compile(r"[\[\]|^\\]"), re.compile(r"[^\w./=+-]", re.ASCII)


def is_lake(path: Place) -> bool:
    return (path / MARKER).is_file()


@dataclass(frozen=True)
class Lake:
    path: Place

    @classmethod
    def at(cls, place: str | os.PathLike[str] | ObjectPath) -> "Lake":
        """A lake, or a place where one may be made. Nothing is written yet."""
        path = place_of(place).resolve()
        odd = UNUSABLE_IN_S3 if isinstance(path, ObjectPath) else UNUSABLE
        if unusable := odd.search("/".join(path.parts)):
            raise InputError(f"{path}: a lake's path cannot contain {unusable[0]!r}")
        with _naming_errors(path):
            is_other = path.is_file() or not all(map(locks.is_lease_file, path.glob("*")))
            if is_other and not is_lake(path):
                raise InputError(
                    f"{path} exists and is not a lake: give --out a new or empty folder"
                )
        return cls(path)

    def table(self, table: Table) -> Place:
        return self.path / table.name

    @property
    def runs(self) -> Place:
        return self.path / "runs"

    @property
    def pending(self) -> Place:
        return self.path / "pending"

    @contextmanager
    def locked(self) -> Iterator[locks.Confirm]:
        """Be the only writer."""
        marker = self.path / MARKER
        with ExitStack() as held:
            with _naming_errors(self.path):
                if isinstance(self.path, Path) and not self.path.exists():
                    self.path.mkdir(parents=True, exist_ok=True)
                    held.callback(_remove_if_empty, self.path)
                # On a Databricks volume, a file lock would hold for one machine only.
                is_leased = isinstance(marker, ObjectPath) or is_databricks()
                confirm = held.enter_context(locks.held(marker, is_leased, self.path))
                held.callback(self._unmark_if_empty)
                self._mark()
            yield confirm

    def _mark(self) -> None:
        marker = self.path / MARKER
        if not (text := marker.is_file() and marker.read_bytes()):
            marker.write_bytes(json.dumps({"format_version": FORMAT_VERSION}).encode() + b"\n")
        elif json.loads(text)["format_version"] > FORMAT_VERSION:
            raise InputError(f"{self.path} was written by a newer lakesieve: upgrade this one")

    def _unmark_if_empty(self) -> None:
        """A first run that was refused leaves nothing behind."""
        with suppress(OSError):
            if all(own.name == MARKER or locks.is_lease_file(own) for own in self.path.glob("*")):
                (self.path / MARKER).unlink()

    def summaries(self) -> Iterator[dict[str, Any]]:
        """The newest first."""
        names = sorted((run.name for run in self.runs.glob("*")), reverse=True)
        files = (self.runs / name / SUMMARY for name in names)
        return (json.loads(file.read_bytes()) for file in files if file.is_file())

    def last_published(self, target: Place | None = None) -> dict[str, Any] | None:
        """The summary of the last run that wrote `data`, or another table in its place."""
        serial = delta_log.serial_of(self.table(DATA))
        for summary in (own for own in self.summaries() if own["published"]):
            data = summary["data"]
            if data.get("table") == (target and str(target)) and (
                target or data["serial"] == serial
            ):
                return summary
        return None

    def operations_since(self, run_id: str) -> set[str]:
        """What other writers have done to `data` after that run."""
        commits = delta_log.load(self.table(DATA)).history()
        later = takewhile(lambda commit: run_id not in commit.get("userMetadata", ""), commits)
        return {
            FORGETTING if FORGETTING in own.get("userMetadata", "") else own.get("operation", "")
            for own in later
        }


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


@contextmanager
def _naming_errors(path: Place) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write to {path}: {error.strerror or error}") from None
