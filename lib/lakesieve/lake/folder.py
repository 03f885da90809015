"""A lake's folder: what marks it as one, who may write to it, and what it holds."""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import IO, Any

from lakesieve.engine import delta_log
from lakesieve.errors import InputError
from lakesieve.lake.tables import DATA, FORMAT_VERSION, Table

MARKER = "lakesieve.json"
SUMMARY = "summary.json"


def is_lake(path: Path) -> bool:
    return (path / MARKER).is_file()


@dataclass(frozen=True)
class Lake:
    path: Path

    @classmethod
    def at(cls, place: str | os.PathLike[str]) -> "Lake":
        """A lake, or a place where one may be made. Nothing is written yet."""
        if "://" in str(place):
            raise InputError(f"{place}: a lake must be a folder on a local or mounted file system")
        path = Path(place).expanduser().resolve()
        if path.exists() and not is_lake(path) and (not path.is_dir() or any(path.iterdir())):
            raise InputError(f"{path} exists and is not a lake: give --out a new or empty folder")
        # deltalake cannot address such a folder.
        if unusable := set(str(path)) & set("[]|^\\"):
            raise InputError(f"{path}: a lake's path cannot contain {min(unusable)!r}")
        return cls(path)

    def table(self, table: Table) -> Path:
        return self.path / table.name

    @property
    def runs(self) -> Path:
        return self.path / "runs"

    @property
    def pending(self) -> Path:
        return self.path / "pending"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the only writer. The system lets go of the lock however this process ends."""
        existed = self.path.exists()
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            marker = (self.path / MARKER).open("a+")
        except OSError as error:
            raise InputError(f"cannot write to {self.path}: {error.strerror}") from None
        with marker:
            self._claim(marker)
            try:
                yield
            finally:
                # A first run that was refused leaves nothing behind.
                if os.listdir(self.path) == [MARKER]:
                    (self.path / MARKER).unlink()
                    if not existed:
                        self.path.rmdir()

    def _claim(self, marker: IO[str]) -> None:
        try:
            fcntl.flock(marker, fcntl.LOCK_EX | fcntl.LOCK_NB)
            held = os.fstat(marker.fileno()).st_nlink > 0
        except BlockingIOError:
            held = False
        if not held:
            raise InputError(f"another run is writing to {self.path}")
        marker.seek(0)
        if not (text := marker.read()):
            print(json.dumps({"format_version": FORMAT_VERSION}), file=marker, flush=True)
        elif json.loads(text)["format_version"] > FORMAT_VERSION:
            raise InputError(f"{self.path} was written by a newer lakesieve: upgrade this one")

    def summaries(self) -> Iterator[dict[str, Any]]:
        """The newest first."""
        files = sorted(self.runs.glob(f"*/{SUMMARY}"), reverse=True)
        return (json.loads(file.read_bytes()) for file in files)

    def last_published(self, target: Path | None = None) -> dict[str, Any] | None:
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
        return {commit.get("operation", "") for commit in later}
