"""Findings and decisions as CSV."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from lakesieve.lake import decisions
from lakesieve.lake.decisions import Decision
from lakesieve.records import spreadsheets
from lakesieve.records.display import Shown
from lakesieve.review.desk import Desk, Row

ROWS_AT_ONCE = 500
FINDING = ["run_id", "_id", "check", "reason", "action", "score", "related_id", "detail"]
DECISION = ["at", "reviewer", "_id", "action", "note", "new value", "old value", "undone", "run_id"]


def of_findings(desk: Desk, findings: pa.Table) -> Iterator[str]:
    yield "\ufeff" + spreadsheets.lines(
        [[*FINDING, "source", "text", "label", "decision", "reviewer", "note"]]
    )
    for batch in findings.select(FINDING).to_batches(ROWS_AT_ONCE):
        with desk.lock:
            rows = desk.rows(batch["_id"].to_pylist())
            own = zip(batch.to_pylist(), rows, desk.all_shown(rows), strict=True)
            lines = spreadsheets.lines(
                [*found.values(), *_about(row, shown)] for found, row, shown in own
            )
        yield lines


def _about(row: Row, shown: Shown | None) -> list[Any]:
    shown = shown or Shown([], None, {})
    said = [
        own.text if own.role == "document" else f"{own.role}: {own.text}" for own in shown.turns
    ]
    text = "\n".join(said or [f"{name}: {value}" for name, value in shown.fields.items()])
    decided = [(own.action, own.reviewer, own.note or "") for own in row.decisions]
    return [
        shown.source,
        text,
        shown.label,
        *(map(", ".join, zip(*decided, strict=True)) if decided else [""] * 3),
    ]


def of_decisions(every: Sequence[Decision]) -> str:
    live = {own.decision_id for own in decisions.in_force(every)}
    lines = (
        [
            d.at.isoformat(),
            d.reviewer,
            d.row,
            d.action,
            d.note,
            d.value,
            d.before,
            "yes" * (d.action != decisions.UNDO and d.decision_id not in live),
            d.run_id,
        ]
        for d in every
    )
    return "\ufeff" + spreadsheets.lines([DECISION, *lines])
