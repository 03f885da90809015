"""What people have decided about rows. The table is only ever added to, and needs no lock."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import chain
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from lakesieve.engine import delta_log
from lakesieve.lake.tables import DECISIONS
from lakesieve.records import json_text
from lakesieve.storage import places
from lakesieve.storage.places import Place

KEEP, DROP, RESTORE, RELABEL, CORRECT, UNDO = "keep drop restore relabel correct undo".split()
# A row that was drawn for the acceptance sample, and what was found in it.
SAMPLE, CHECK = "sample", "check"
FATES, EDITS = (KEEP, DROP, RESTORE), (RELABEL, CORRECT)
QUOTED_CHARACTERS = 2000
OCCURRENCE = re.compile(r"(?<=^[0-9a-f]{32})(?:-\d+)+$")


class Decision(NamedTuple):
    """In the order of the table's columns."""

    decision_id: str
    # Decisions that were made with one click share it.
    batch: str
    at: datetime
    reviewer: str
    # The run whose findings were being reviewed.
    run_id: str
    row: str
    action: str
    note: str | None = None
    was_kept: bool | None = None
    # Hashes of the row's content as it was stored, and as an edit leaves it.
    content: str | None = None
    result: str | None = None
    # As JSON: an edit's fields with their new and their old values, a sample's figures, or why a
    # restored row had been removed.
    value: str | None = None
    before: str | None = None
    undoes: str | None = None


class Standing(NamedTuple):
    """What the decisions on a record come to, given its content now."""

    # The last keep, drop or restore, for each of its occurrences.
    fates: dict[str, Decision]
    # The fields to set, and every value that each is known to have had.
    changes: dict[str, Any]
    values: dict[str, list[Any]]
    # The occurrences that were ever kept, dropped or restored.
    named: set[str]
    # The decisions that hold, and whether there are only ones on other content.
    decisions: list[Decision]
    is_stale: bool


def record_of(row: str) -> str:
    """Records that are the same in every byte have one hash, and ids that differ after it."""
    return OCCURRENCE.sub("", row)


def in_force(decisions: Sequence[Decision]) -> list[Decision]:
    undone = {own.undoes for own in decisions}
    return [own for own in decisions if own.action != UNDO and own.decision_id not in undone]


def standing(decisions: Sequence[Decision], content: str | None) -> Standing:
    """Undoing an edit is an edit too, so a row ends the same from the source as from the lake."""
    forms = _forms(decisions, content)
    live = [own for own in in_force(decisions) if own.action in FATES + EDITS]
    # An audit stores no text, so a decision on one has no content to differ from.
    holding = [own for own in live if own.content in forms or not own.content]
    values: dict[str, list[Any]] = defaultdict(list)
    for own in (own for own in decisions if own.result and own.content in forms):
        for name, value in chain(
            *(json_text.loads(v or "").items() for v in (own.before, own.value))
        ):
            values[name].append(value)
    changes = {name: own[-1] for name, own in values.items()}
    named = {own.row for own in decisions if own.action in FATES}
    return Standing(fates(holding), changes, values, named, holding, bool(live) and not holding)


def fates(decisions: Sequence[Decision]) -> dict[str, Decision]:
    return {own.row: own for own in in_force(decisions) if own.action in FATES}


def _forms(decisions: Sequence[Decision], content: str | None) -> set[str | None]:
    """The content, and all that reviewers' own edits lead to it from, or from it to."""
    forms, edits = {content}, [{own.content, own.result} for own in decisions if own.result]
    while more := set[str | None]().union(*(own for own in edits if own & forms)) - forms:
        forms |= more
    return forms


def hunks(decision: Decision) -> list[dict[str, str]]:
    """What an edit changed."""
    after, before = (json_text.loads(own or "{}") for own in (decision.value, decision.before))
    return [
        {"field": name, "before": quoted(before[name]), "after": quoted(after[name])}
        for name in before
    ]


def quoted(value: Any) -> str:
    return (value if type(value) is str else json_text.dumps(value))[:QUOTED_CHARACTERS]


class DecisionLog:
    """The table, in memory. `refresh` reads only what is new."""

    def __init__(self, table: Place) -> None:
        self.table, self.version = table, -1
        self._forget()

    def _forget(self) -> None:
        self.decisions: list[Decision] = []
        self.by_record: dict[str, list[Decision]] = defaultdict(list)
        self._files: set[Place] = set()

    def refresh(self) -> list[Decision]:
        """Returns the new ones."""
        if not delta_log.has_later(self.table, self.version):
            return []
        loaded = delta_log.load(self.table)
        files = set(delta_log.files_of(self.table, loaded))
        if self._files - files:
            self._forget()
        new = sorted(
            (own for read in places.each(_read, files - self._files) for own in read), key=_order
        )
        self.version, self._files = loaded.version(), files
        self.decisions = sorted([*self.decisions, *new], key=_order)
        for own in new:
            (held := self.by_record[record_of(own.row)]).append(own)
            held.sort(key=_order)
        return new

    def append(self, decisions: Iterable[Decision]) -> None:
        names, rows = DECISIONS.schema.names, zip(*decisions, strict=True)
        table = pa.table(dict(zip(names, rows, strict=True)), schema=DECISIONS.schema)
        delta_log.append_for_good(self.table, table)

    @property
    def on_data(self) -> int:
        """How many bear on `data`. A run notes it, and later ones are pending."""
        checks = {own.decision_id for own in self.decisions if own.action in (SAMPLE, CHECK)}
        return sum(not checks & {own.decision_id, own.undoes} for own in self.decisions)


def _order(decision: Decision) -> tuple[datetime, str]:
    return decision.at, decision.decision_id


def _read(file: Place) -> list[Decision]:
    with places.reader(file) as source:
        columns = pq.ParquetFile(source).read(DECISIONS.schema.names).to_pydict()
    return [*map(Decision, *(columns[name] for name in DECISIONS.schema.names))]
