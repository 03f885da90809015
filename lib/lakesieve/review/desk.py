"""What the app knows of a lake, kept up to date with its runs and with other reviewers."""

import threading
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from lakesieve.checks.redact import Redact, redaction_of
from lakesieve.lake import decisions, runs, stored
from lakesieve.lake.decisions import Decision, DecisionLog, Standing
from lakesieve.lake.folder import Lake
from lakesieve.lake.tables import DECISIONS
from lakesieve.records import corrections, display
from lakesieve.records.display import Shown
from lakesieve.review.findings import Findings
from lakesieve.review.rows import Held, Ids, RowStore


class Row(NamedTuple):
    id: str
    # None if the lake has only findings on it.
    held: Held | None
    standing: Standing

    @property
    def content(self) -> str | None:
        return self.held and self.held.content

    @property
    def decisions(self) -> list[Decision]:
        """An edit holds for all of a record's occurrences."""
        return [
            d for d in self.standing.decisions if d.row == self.id or d.action in decisions.EDITS
        ]

    @property
    def is_removed(self) -> bool:
        return bool(self.held and self.held.removed_in)

    @property
    def is_readable(self) -> bool:
        return bool(self.held and stored.is_readable(self.held.row))


class Desk:
    """Hold `lock` while using it."""

    def __init__(self, lake: Lake, given: Redact) -> None:
        self.lake, self.given, self.lock = lake, given, threading.RLock()
        self.log = DecisionLog(lake.table(DECISIONS))
        self.run_id = None
        self.refresh()

    def refresh(self) -> None:
        new, latest = self.log.refresh(), next(self.lake.summaries())
        if latest["run_id"] != self.run_id:
            redacted = next((own for own in self.lake.summaries() if own["redaction"]), None)
            self.redaction = redaction_of(redacted, self.given) if redacted else None
            self.findings = Findings(self.lake, latest, (own.row for own in self.log.decisions))
            self._stores = [self.findings.rows]
            self.decided = np.zeros(len(self.findings.ids) + 1, bool)
            self.applied = runs.decisions_applied(runs.behind_data(self.lake))
            self.run_id, new = latest["run_id"], self.log.decisions
        names = [*{own.row for own in new}]
        for number, row in zip(
            self.findings.ids.numbers(pa.array(names, pa.string())), self.rows(names), strict=True
        ):
            self.decided[number] = bool(row.decisions)

    @property
    def pending(self) -> int:
        return self.log.on_data - self.applied

    def rows(self, names: Iterable[str]) -> list[Row]:
        ids = pa.array(listed := [*names], pa.string())
        found: list[Held | None] = [None] * len(ids)
        unknown = np.ones(len(ids), bool)
        for number in range(len(self._stores) + 1):
            if not unknown.any():
                break
            if number == len(self._stores):
                own = self.findings
                self._stores.append(
                    RowStore(self.lake, own.options, Ids(ids.filter(unknown)), own.sources)
                )
            store = self._stores[number]
            numbers = store.ids.numbers(ids)
            for at in np.flatnonzero(unknown & (numbers < len(store.ids))):
                found[at], unknown[at] = store.get(numbers[at]), False
        return [self._row(name, held) for name, held in zip(listed, found, strict=True)]

    def _row(self, name: str, held: Held | None) -> Row:
        own = self.log.by_record.get(decisions.record_of(name), ())
        return Row(name, held, decisions.standing(own, held and held.content))

    def corrected(self, row: Row) -> pa.RecordBatch:
        """As the next run will have it."""
        assert row.held
        read = stored.as_read(row.held.row)
        if not row.standing.changes:
            return read
        fields, content = corrections.fields_of(read, self.findings.options)
        own = row.standing.changes, row.standing.values
        changes, _ = corrections.fitting(*own, fields, content, read.schema)
        return corrections.corrected(read, changes, self.findings.options)

    def all_shown(self, rows: Sequence[Row]) -> list[Shown | None]:
        """Many at once, which is far quicker than one by one."""
        found: list[Shown | None] = [None] * len(rows)
        alike: dict[pa.Schema, list[tuple[int, pa.RecordBatch]]] = {}
        for at, row in enumerate(rows):
            if row.held and (row.standing.changes or not row.is_readable):
                found[at] = stored.shown(row.held.row, self.findings.options, self.corrected(row))
            elif row.held:
                alike.setdefault(row.held.row.schema, []).append((at, row.held.row))
        for places, batches in (zip(*own, strict=True) for own in alike.values()):
            whole = pa.concat_batches(batches)
            each = display.shown(stored.as_read(whole), self.findings.options)
            for at, own, source in zip(places, each, whole["_source"].to_pylist(), strict=True):
                found[at] = own._replace(source=source)
        return found

    def last_batch_of(self, reviewer: str) -> str | None:
        live = reversed(decisions.in_force(self.log.decisions))
        return next((own.batch for own in live if own.reviewer == reviewer), None)
