"""The stage that applies reviewers' decisions to a run's rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakesieve.kernels.buffers import as_numpy
from lakesieve.kernels.jit import Array
from lakesieve.lake import decisions
from lakesieve.lake.decisions import DROP, RELABEL, Decision, Standing
from lakesieve.records import json_text
from lakesieve.records.corrections import fitting
from lakesieve.records.display import content_hashes
from lakesieve.records.edits import Fields, edited
from lakesieve.stages.kinds import (
    HELD,
    KEPT_IDS,
    PARDONED,
    SETTLED,
    YIELDING_IDS,
    Matched,
    MatchStage,
    RowStage,
    marked,
)
from lakesieve.stages.rows import Edits, Flag, Rows
from lakesieve.stages.workspace import Workspace

DROPPED, CHANGED = "dropped_in_review", "changed_since_review"
DROPPED_IDS = "_dropped_ids"
ID_LISTS = (KEPT_IDS, YIELDING_IDS, DROPPED_IDS)
Found = Mapping[int, Standing]


@dataclass(frozen=True)
class Applying(RowStage, MatchStage):
    """Equal records get their different ids only later, so the row stage lists which are meant."""

    by_record: Mapping[str, Sequence[Decision]]
    # Where duplicates are removed, a dropped row's copy would take its place.
    drops_copies: bool

    needs_ids: ClassVar[bool] = True
    can_be_overruled: ClassVar[bool] = False
    columns: ClassVar[pa.Schema] = pa.schema(
        {**dict.fromkeys(ID_LISTS, pa.list_(pa.string())), SETTLED: pa.bool_()}
    )

    def apply(self, rows: Rows) -> tuple[Rows, list[Flag]]:
        records = pc.replace_substring_regex(rows.notes["_id"], r"^([0-9a-f]{32})(-\d+)+$", r"\1")
        is_decided = as_numpy(pc.is_in(records, pa.array([*self.by_record], pa.string())))
        hashes = content_hashes(rows.batch, rows.content)
        found = {
            row: decisions.standing(self.by_record[records[row].as_py()], hashes[row].as_py())
            for row in np.flatnonzero(is_decided).tolist()
        }
        _note_fates(rows, found)
        stale = (row for row, own in found.items() if own.is_stale)
        flags = [
            Flag(row, CHANGED, "review", "It has changed since it was reviewed.") for row in stale
        ]
        detail = "A reviewer dropped this row, or an exact copy of it."
        flags += [Flag(row, DROPPED, "drop", detail) for row in self._dropped(rows, found, hashes)]
        rows, edits = _corrected(rows, {row: own for row, own in found.items() if own.changes})
        return rows, flags + edits

    def _dropped(self, rows: Rows, found: Found, hashes: pa.Array) -> list[int]:
        """Those that go with all their copies, and so before a gate can count them."""
        is_dropped: Array = as_numpy(pc.is_in(hashes, self._unwanted)).copy()
        for row, own in found.items():
            # If a record's first occurrence had been removed, so had the others.
            first = own.fates.get(rows.notes["_id"][row].as_py())
            is_first = first and first.row == decisions.record_of(first.row)
            is_dropped[row] |= bool(
                first and is_first and first.action == DROP and first.was_kept is False
            )
        return np.flatnonzero(is_dropped & ~rows.notes[PARDONED]).tolist()

    @cached_property
    def _unwanted(self) -> pa.Array:
        """The contents of kept rows that were dropped."""
        fates = decisions.fates([*chain(*self.by_record.values())] * self.drops_copies).values()
        return pa.array([d.content for d in fates if d.action == DROP and d.was_kept], pa.string())

    def match(self, rows: DataFrame, workspace: Workspace) -> Matched:
        dropped = rows.where(F.array_contains(DROPPED_IDS, F.col("_id")))
        dropped = dropped.withColumn("detail", F.lit("A reviewer dropped this row."))
        return Matched(marked(dropped, DROPPED, "drop"))


def _note_fates(rows: Rows, found: Found) -> None:
    """When published rows are gone over again, those that no one has touched count as kept."""
    ids, is_held = rows.notes["_id"].to_pylist(), bool(rows.notes[HELD].all())
    notes: dict[str, Any] = {name: [None] * len(rows) for name in ID_LISTS}
    notes[KEPT_IDS] = [[name] for name in ids] if is_held else notes[KEPT_IDS]
    notes |= {PARDONED: np.full(len(rows), is_held), SETTLED: np.zeros(len(rows), bool)}
    for row, own in found.items():
        notes[SETTLED][row] = bool(own.decisions)
        if is_held and not (own.changes or ids[row] in own.named):
            continue
        kept = {name: fate for name, fate in own.fates.items() if fate.action != DROP}
        notes[KEPT_IDS][row], notes[DROPPED_IDS][row] = [*kept], [*own.fates.keys() - kept]
        restored = [name for name in kept if "_duplicate" in (kept[name].value or "")]
        notes[YIELDING_IDS][row] = [ids[row]] if is_held else restored
        notes[PARDONED][row] = ids[row] in kept if is_held else bool(kept)
    rows.notes.update(notes)


def _corrected(rows: Rows, found: Found) -> tuple[Rows, list[Flag]]:
    edits, unfit = Edits(), []

    def change(row: int, fields: Fields, content: Sequence[str]) -> Fields:
        own = found[row]
        changes, misfits = fitting(own.changes, own.values, fields, content, rows.batch.schema)
        actions = {
            n: d.action for d in own.decisions if d.before for n in json_text.loads(d.before)
        }
        for name in (name for name in misfits if name in actions):
            unfit.append(
                Flag(row, CHANGED, "review", f"{name} has changed since it was corrected.")
            )
        for name, value in changes.items():
            reason = "relabelled" if actions.get(name) == RELABEL else "corrected"
            edits.add(row, reason, name, *map(decisions.quoted, (fields.get(name), value)))
        return changes

    batch = edited(rows.batch, np.array([*found], np.int64), change, rows.options)
    rows, flags = edits.applied(rows, batch)
    return rows, flags + unfit
