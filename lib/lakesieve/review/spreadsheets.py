"""Findings and decisions as CSV, in which no cell is taken for a formula."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from lakesieve.lake import decisions
from lakesieve.lake.decisions import Decision
from lakesieve.records.display import Shown
from lakesieve.review.desk import Desk, Row

FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]")
# A spreadsheet's cell holds 32,767 characters, and counts some as two.
MOST_CHARACTERS, ROWS_AT_ONCE = 16_000, 500
FINDING = ["run_id", "_id", "check", "reason", "action", "score", "related_id", "detail"]
DECISION = ["at", "reviewer", "_id", "action", "note", "new value", "old value", "undone", "run_id"]


def of_findings(desk: Desk, findings: pa.Table) -> Iterator[str]:
    yield "\ufeff" + _lines([[*FINDING, "source", "text", "label", "decision", "reviewer", "note"]])
    for batch in findings.select(FINDING).to_batches(ROWS_AT_ONCE):
        with desk.lock:
            rows = desk.rows(batch["_id"].to_pylist())
            own = zip(batch.to_pylist(), rows, desk.all_shown(rows), strict=True)
            lines = _lines([*found.values(), *_about(row, shown)] for found, row, shown in own)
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
    return "\ufeff" + _lines([DECISION, *lines])


def _lines(rows: Iterable[Iterable[Any]]) -> str:
    """Quoted, so that a semicolon starts no cell where that is the usual separator."""
    csv.writer(text := io.StringIO(), quoting=csv.QUOTE_ALL).writerows(
        map(_cell, own) for own in rows
    )
    return text.getvalue()


def _cell(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    cut = value[:MOST_CHARACTERS] + "…" * (len(value) > MOST_CHARACTERS)
    return "'" * bool(FORMULA.match(value)) + cut
