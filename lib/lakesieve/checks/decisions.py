"""What reviewers have decided."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakesieve.kernels.buffers import as_numpy
from lakesieve.lake import acceptance, decisions
from lakesieve.lake.decisions import DROP, RELABEL, Decision, DecisionLog, Standing
from lakesieve.lake.tables import DECISIONS
from lakesieve.records import json_text
from lakesieve.records.corrections import typed
from lakesieve.records.display import content_hashes
from lakesieve.records.edits import Fields, edited
from lakesieve.stages.kinds import (
    KEPT_IDS,
    PARDONED,
    SETTLED,
    YIELDING_IDS,
    Check,
    Evidence,
    FitStage,
    Matched,
    MatchStage,
    Outcome,
    RowStage,
    SideReader,
    Stage,
    marked,
)
from lakesieve.stages.rows import Edits, Flag, Rows
from lakesieve.stages.workspace import Workspace

DROPPED, CHANGED = "dropped_in_review", "changed_since_review"
DROPPED_IDS = "_dropped_ids"
ID_LISTS = (KEPT_IDS, YIELDING_IDS, DROPPED_IDS)


class Decisions(Check, FitStage):
    """Applies what people decided in `lakesieve review`: rows to keep, restore, drop, relabel or
    correct. A row whose content has changed since is marked for review again."""

    name = "decisions"
    advice = "Open `lakesieve review`, and decide again on the rows that changed."
    enabled: bool = Field(True, description="Apply reviewers' decisions.")

    def fitted(self, read: SideReader, workspace: Workspace) -> Stage:
        assert workspace.lake
        (log := DecisionLog(workspace.lake / DECISIONS.name)).refresh()
        if not log.decisions:
            return Stage()
        figures = _Figures(log.on_data, acceptance.estimates(log.decisions))
        return _Applying(dict(log.by_record), "duplicates" in workspace.checks, figures)

    def judge(self, evidence: Evidence) -> Outcome:
        if not evidence.state:
            return Outcome("skipped", {}, "no one has reviewed a row")
        (figures,), changed = evidence.state, evidence.count("review")
        metrics = {"decisions": figures.decisions, **evidence.by_reason()}
        for fault, own in (figures.sample or {}).get("rates", {}).items():
            metrics |= {f"sample_{fault}_{name}": own[name] for name in ("rate", "low", "high")}
        note = f"rows that changed since they were reviewed: {changed:,}" if changed else None
        return Outcome("warn" if note else "pass", metrics, note, {"sample": figures.sample})


@dataclass(frozen=True, eq=False)
class _Figures:
    decisions: int
    sample: dict[str, Any] | None


@dataclass(frozen=True)
class _Applying(RowStage, MatchStage):
    """Equal records get their different ids only later, so the row stage lists which are meant."""

    by_record: Mapping[str, Sequence[Decision]]
    # Where duplicates are removed, a dropped row's copy would take its place.
    drops_copies: bool
    figures: _Figures

    needs_ids: ClassVar[bool] = True
    can_be_overruled: ClassVar[bool] = False
    columns: ClassVar[pa.Schema] = pa.schema(
        {**dict.fromkeys(ID_LISTS, pa.list_(pa.string())), SETTLED: pa.bool_()}
    )

    def apply(self, rows: Rows) -> tuple[Rows, list[Flag]]:
        records = pc.replace_substring_regex(rows.notes["_id"], r"^([0-9a-f]{32})(-\d+)+$", r"\1")
        decided = np.flatnonzero(as_numpy(pc.is_in(records, pa.array([*self.by_record]))))
        hashes = content_hashes(rows.batch, rows.content)
        found = {
            row: decisions.standing(self.by_record[records[row].as_py()], hashes[row].as_py())
            for row in decided.tolist()
        }
        _note_fates(rows, found)
        stale = [row for row, own in found.items() if own.is_stale]
        flags = [
            Flag(row, CHANGED, "review", "It has changed since it was reviewed.") for row in stale
        ]
        copies = np.flatnonzero(as_numpy(pc.is_in(hashes, self._unwanted)) & ~rows.notes[PARDONED])
        detail = "A reviewer dropped this row, or an exact copy of it."
        flags += [Flag(row, DROPPED, "drop", detail) for row in copies.tolist()]
        rows, edits = _corrected(rows, {row: own for row, own in found.items() if own.changes})
        return rows, flags + edits

    @cached_property
    def _unwanted(self) -> pa.Array:
        """The contents of kept rows that were dropped."""
        lasts = (
            fate
            for own in (self.by_record.values() if self.drops_copies else ())
            for fate in {
                d.row: d for d in decisions.in_force(own) if d.action in decisions.FATES
            }.values()
        )
        return pa.array([d.content for d in lasts if d.action == DROP and d.was_kept], pa.string())

    def match(self, rows: DataFrame, workspace: Workspace) -> Matched:
        dropped = rows.where(F.array_contains(DROPPED_IDS, F.col("_id")))
        dropped = dropped.withColumn("detail", F.lit("A reviewer dropped this row."))
        return Matched(marked(dropped, DROPPED, "drop"), Counter([self.figures]))


def _note_fates(rows: Rows, found: Mapping[int, Standing]) -> None:
    notes: dict[str, Any] = {name: [None] * len(rows) for name in ID_LISTS}
    notes |= {name: np.zeros(len(rows), bool) for name in (PARDONED, SETTLED)}
    for row, own in found.items():
        kept = {name: fate for name, fate in own.fates.items() if fate.action != DROP}
        notes[KEPT_IDS][row], notes[DROPPED_IDS][row] = [*kept], [*own.fates.keys() - kept]
        notes[YIELDING_IDS][row] = [n for n in kept if "_duplicate" in (kept[n].value or "")]
        notes[PARDONED][row], notes[SETTLED][row] = bool(kept), bool(own.decisions)
    rows.notes.update(notes)


def _corrected(rows: Rows, found: Mapping[int, Standing]) -> tuple[Rows, list[Flag]]:
    edits, unfit = Edits(), []

    def change(row: int, fields: Fields, _: Sequence[str]) -> Fields:
        try:
            changes = typed(found[row].changes, fields, rows.batch.schema)
        except ValueError as error:
            unfit.append(Flag(row, CHANGED, "review", f"A correction no longer fits: {error}."))
            return {}
        labels = (own.value or "{}" for own in found[row].decisions if own.action == RELABEL)
        relabelled = {name for own in labels for name in json_text.loads(own)}
        for name, value in changes.items():
            reason = "relabelled" if name in relabelled else "corrected"
            edits.add(
                row, reason, name, decisions.quoted(fields.get(name)), decisions.quoted(value)
            )
        return changes

    batch = edited(rows.batch, np.array([*found], np.int64), change, rows.options)
    rows, flags = edits.applied(rows, batch)
    return rows, flags + unfit
