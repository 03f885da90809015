"""A Delta table's size and writes, kept up to date from its new commits."""

import logging
import re
import statistics
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import msgspec

from lakesieve.monitor import log_files
from lakesieve.monitor.log_files import Action
from lakesieve.storage.places import Place

log = logging.getLogger("lakesieve")
WEEK = 7 * 24 * 3600
# However old they are, this many changes are kept to tell the usual gap between them.
KEPT_CHANGES = 20
LEAST_STALE_SECONDS = 300
SECONDS = re.compile(r"[0-9]+(?:\.[0-9]+)?")
STALE_PROPERTY = "lakesieve.staleAfterSeconds"


class Change(NamedTuple):
    """A commit that changed data."""

    time: float
    # Whether it was there to add rows, and how many it did where the log says.
    is_write: bool
    rows: int | None
    seconds: float | None
    # From the contract that it was written under.
    fresh_seconds: float | None


@dataclass
class TableState:
    log: Place
    version: int = -1
    # By file: its bytes and its live rows.
    files: dict[tuple[Any, ...], tuple[int, int | None]] = field(default_factory=dict)
    properties: dict[str, str] = field(default_factory=dict)
    changes: list[Change] = field(default_factory=list)
    size: int = 0
    rows: int | None = None
    # The last file that was read. If it is not as it was, the log was cleaned up or replaced.
    mark: tuple[Place, tuple[int, int] | None] | None = None

    @classmethod
    def read(cls, table: Place) -> "TableState":
        own = cls(table / "_delta_log")
        found = log_files.listing(own.log)
        for file in found.files:
            own._apply(log_files.actions(file), file)
        own.version = found.checkpoint
        for version in (v for v in reversed(found.commits) if v <= found.checkpoint):
            if len(own.changes) >= KEPT_CHANGES and own.changes[-1].time < time.time() - WEEK:
                break
            file = log_files.commit_file(own.log, version)
            own.changes += _changes(list(log_files.actions(file)), file)
        own.changes.reverse()
        own._catch_up()
        if own.version < max(found.commits, default=0):
            raise ValueError(f"its log lacks version {own.version + 1}")
        own._total()
        return own

    def refreshed(self) -> "TableState":
        if not self.mark or _stamp(self.mark[0]) != self.mark[1]:
            return self.read(self.log.parent)
        if self._catch_up():
            self._total()
        return self

    def _catch_up(self) -> bool:
        before = self.version
        while (file := log_files.commit_file(self.log, self.version + 1)).exists():
            actions = list(log_files.actions(file))
            self._apply(actions, file)
            self.changes += _changes(actions, file)
            self.version += 1
        return self.version > before

    def _apply(self, actions: Iterable[Action], file: Place) -> None:
        added = {}
        for action in actions:
            if add := action.get("add"):
                added[log_files.file_key(add)] = add["size"], log_files.live_rows(add)
            elif remove := action.get("remove"):
                self.files.pop(log_files.file_key(remove), None)
            elif metadata := action.get("metaData"):
                self.properties = metadata.get("configuration") or {}
                if not SECONDS.fullmatch(self.properties.get(STALE_PROPERTY, "0")):
                    log.warning("%s: %s is not a number, and is ignored", self.log, STALE_PROPERTY)
        self.files |= added
        self.mark = file, _stamp(file)

    def _total(self) -> None:
        self.size, self.rows = (
            sum(size for size, _ in self.files.values()),
            _sum(n for _, n in self.files.values()),
        )
        old = [own for own in self.changes[:-KEPT_CHANGES] if own.time >= time.time() - WEEK]
        self.changes = old + self.changes[-KEPT_CHANGES:]

    def earlier_writes(self) -> list[int]:
        """The rows of each write of the last seven days but the latest, which is judged by them."""
        since, writes = time.time() - WEEK, [own for own in self.changes if own.is_write]
        return [own.rows for own in writes[:-1] if own.time >= since and own.rows is not None]

    def stale_after(self) -> float:
        if SECONDS.fullmatch(stated := self.properties.get(STALE_PROPERTY, "")):
            return float(stated)
        promised = (own.fresh_seconds for own in reversed(self.changes) if own.is_write)
        gap = usual_gap([own.time for own in self.changes[-KEPT_CHANGES:]])
        return next(promised, None) or max(2 * gap, LEAST_STALE_SECONDS)


def usual_gap(times: list[float]) -> float:
    return statistics.median([later - earlier for earlier, later in pairwise(times)] or [0])


def _stamp(file: Place) -> tuple[int, int] | None:
    return (own.st_mtime_ns, own.st_size) if file.exists() and (own := file.stat()) else None


def _sum(counts: Iterable[int | None]) -> int | None:
    own = list(counts)
    return None if None in own else sum(filter(None, own))


def _changes(actions: list[Action], file: Place) -> list[Change]:
    """None for OPTIMIZE, VACUUM or a change of properties."""
    added, removed = (
        [a[kind] for a in actions if a.get(kind) and a[kind].get("dataChange")]
        for kind in ("add", "remove")
    )
    if not (added or removed):
        return []
    info: Action = next((action["commitInfo"] for action in actions if "commitInfo" in action), {})
    milliseconds = (
        info.get("inCommitTimestamp") or info.get("timestamp") or file.stat().st_mtime_ns / 1e6
    )
    operation, metrics = str(info.get("operation")).upper(), info.get("operationMetrics") or {}
    rows = _sum(map(log_files.live_rows, added))
    if operation == "MERGE":
        # Its files also hold the rows that it only copied.
        inserted = metrics.get("numTargetRowsInserted", metrics.get("num_target_rows_inserted"))
        rows = None if inserted is None else int(inserted)
    spent = metrics.get("executionTimeMs", metrics.get("execution_time_ms"))
    is_write = bool(added) and rows != 0 and operation not in ("DELETE", "UPDATE", "RESTORE")
    return [
        Change(
            milliseconds / 1000,
            is_write,
            rows,
            None if spent is None else float(spent) / 1000,
            _promise(info),
        )
    ]


def _promise(info: Action) -> float | None:
    note = str(info.get("userMetadata"))
    contract = (
        msgspec.json.decode(note).get("contract", {})
        if note.startswith('{"run_id": "') and '"contract"' in note
        else {}
    )
    seconds: float | None = contract.get("fresh_seconds")
    return seconds
