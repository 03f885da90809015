"""Turning what a reviewer asks for into decisions."""

import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from lakesieve.checks.redact import Redact
from lakesieve.errors import InputError
from lakesieve.kernels.buffers import as_numpy
from lakesieve.lake import acceptance, decisions, stored
from lakesieve.lake.decisions import Decision
from lakesieve.lake.tables import DATA
from lakesieve.records import columns, corrections, display, json_text
from lakesieve.records.content import content_of, views_of
from lakesieve.records.edits import Fields, with_prose
from lakesieve.records.json_rows import original
from lakesieve.records.problems import UnreadableError
from lakesieve.review.desk import Desk, Row
from lakesieve.stages.kinds import Scrubber
from lakesieve.stages.rows import Rows


class Box(NamedTuple):
    """A text that can be corrected: a field's, or the n-th in a field that is a conversation."""

    field: str
    number: int
    text: str


def boxes(desk: Desk, row: Row) -> list[Box]:
    """The content comes first. A row's id cannot be changed."""
    options = desk.findings.options
    fields, content = corrections.fields_of(read := desk.corrected(row), options)
    fields = fields if content else dict.fromkeys(read.schema.names[:-1]) | fields
    fixed = {options.id and columns.find(read.schema, options.id)}
    names = sorted(
        fields.keys() - fixed, key=lambda n: (n not in content, [*content, *fields].index(n))
    )
    return [Box(name, *own) for name in names for own in enumerate(_texts(fields[name]))]


def _texts(value: Any) -> list[str]:
    if type(value) not in (list, dict, bytes):
        return ["" if value is None else str(value)]
    found: list[str] = []
    with_prose(value, lambda text: found.append(text) or text)  # type: ignore[func-returns-value]
    return found


def _with_texts(value: Any, texts: Iterator[str]) -> Any:
    return with_prose(value, lambda _: next(texts)) if type(value) in (list, dict) else next(texts)


@dataclass
class Click:
    """One reviewer's one action. Its decisions are stored together, and undone together."""

    desk: Desk
    reviewer: str
    note: str
    batch: str = field(default_factory=lambda: uuid.uuid4().hex)
    made: list[Decision] = field(default_factory=list)
    at: datetime = field(default_factory=lambda: datetime.now(UTC))

    def __post_init__(self) -> None:
        self.note = (self.desk.redaction or Scrubber()).safe_text(self.note)

    def store(self) -> None:
        if not self.made:
            raise InputError("That changes nothing.")
        self.desk.log.append(self.made)
        self.desk.refresh()

    def keep(self, row: Row) -> None:
        if row.held and not row.is_readable:
            raise InputError("A record that could not be read cannot be restored: mend the source.")
        if row.held and row.is_removed:
            reason = {"reason": row.held.row["reason"][0].as_py()}
            self._add(row, decisions.RESTORE, value=json_text.dumps(reason))
        else:
            self._add(row, decisions.KEEP)

    def drop(self, row: Row) -> None:
        self._add(row, decisions.DROP)

    def relabel(self, row: Row, label: str) -> None:
        read = self._editable(row)
        (view,) = views_of(read, self.desk.findings.options)[0]
        if not (name := view.layout.label and columns.find(read.schema, view.layout.label)):
            raise InputError("This row has no label. Name its column with --label in the job.")
        self._edit(row, decisions.RELABEL, {name: label})

    def correct(self, row: Row, typed: Sequence[Box]) -> None:
        fields, _ = corrections.fields_of(self._editable(row), self.desk.findings.options)
        held, changes = {own[:2]: own.text for own in boxes(self.desk, row)}, {}
        if not {own[:2] for own in typed} <= held.keys():
            raise InputError("The row has no such field. Reload the page.")
        # A browser turns every line end into LF, which is no correction.
        changed = (own for own in typed if own.text.splitlines() != held[own[:2]].splitlines())
        new = {own[:2]: own.text for own in changed}
        for name in {name for name, _ in new}:
            texts = [text for (own, _), text in (held | new).items() if own == name]
            changes[name] = _with_texts(fields.get(name), iter(texts))
        self._edit(row, decisions.CORRECT, changes)

    def check(self, row: Row, faults: Iterable[str]) -> None:
        found = {fault: fault in faults for fault in acceptance.FAULTS}
        self._add(row, decisions.CHECK, value=json_text.dumps(found))

    def undo(self, batch: str) -> None:
        live = [own for own in decisions.in_force(self.desk.log.decisions) if own.batch == batch]
        for own, row in zip(live, self.desk.rows(own.row for own in live), strict=True):
            more: dict[str, Any] = {}
            if own in row.standing.decisions and own.before and row.is_readable:
                more = self._edited(row, self._without(own, row))
            self._add(row, decisions.UNDO, undoes=own.decision_id, **more)

    def draw(self, size: int, seed: int) -> None:
        """The strata are each source's rows with a finding, and those with none."""
        found = [*stored.batches(self.desk.lake, DATA, names=["_id", "_source"])]
        if not sum(map(len, found)):
            raise InputError("The lake has no published rows to draw from.")
        ids, sources = pa.concat_batches(found).drop_null().columns
        files = pc.replace_substring_regex(sources, r":\d+$", "")
        known = self.desk.findings.ids
        strata = 2 * as_numpy(pc.rank(files, tiebreaker="dense")) + (
            known.numbers(ids) < len(known)
        )
        chosen = ids.take(acceptance.drawn(ids, strata, size, seed)).to_pylist()
        for row in self.desk.rows(chosen):
            self._add(row, decisions.SAMPLE, value=json_text.dumps({"seed": seed, "of": len(ids)}))

    def _without(self, undone: Decision, row: Row) -> Fields:
        """Its fields as the other edits leave them, from what each was before any edit."""
        values = {name: own[0] for name, own in row.standing.values.items()}
        for own in (own for own in row.standing.decisions if own.before and own != undone):
            values |= json_text.loads(own.value or "{}")
        return {name: values[name] for name in json_text.loads(undone.before or "{}")}

    def _editable(self, row: Row) -> pa.RecordBatch:
        if not row.is_readable:
            raise InputError("The lake does not hold this row's fields: mend the source.")
        if row.is_removed and (first := decisions.record_of(row.id)) != row.id:
            raise InputError(f"This is the same record as row {first}. Change that one instead.")
        return self.desk.corrected(row)

    def _edit(self, row: Row, action: str, changes: Mapping[str, Any]) -> None:
        if more := self._edited(row, changes, self.desk.redaction):
            self._add(row, action, **more)

    def _edited(
        self, row: Row, changes: Mapping[str, Any], redaction: Redact | None = None
    ) -> dict[str, str]:
        options, read = self.desk.findings.options, self.desk.corrected(row)
        fields, _ = corrections.fields_of(read, options)
        try:
            after = corrections.corrected(read, changes, options)
            if redaction:
                # As in a run, where a field's name and the rest of the row count too.
                safe, _ = corrections.fields_of(
                    redaction.apply(Rows(after, options))[0].batch, options
                )
                changes = {name: _as_typed(safe.get(name)) for name in changes}
                after = corrections.corrected(read, changes, options)
            if not (names := corrections.typed(changes, fields, read.schema)):
                return {}
            original(after.to_pylist()[0])
        except ValueError as error:
            raise InputError(f"That cannot be stored: {error}.") from None
        except UnreadableError as problem:
            raise InputError(f"The row could then not be read: {problem.detail}.") from None
        return {
            "result": display.content_hashes(after, content_of(after, options))[0].as_py(),
            "value": json_text.dumps({name: changes[name] for name in names}),
            "before": json_text.dumps({name: _as_typed(fields.get(name)) for name in names}),
        }

    def _add(self, row: Row, action: str, **more: Any) -> None:
        name, was_kept = f"{self.batch}-{len(self.made):06}", row.held and not row.is_removed
        about = self.batch, self.at, self.reviewer, self.desk.findings.latest["run_id"]
        self.made.append(
            Decision(name, *about, row.id, action, self.note or None, was_kept, row.content, **more)
        )


def _as_typed(value: Any) -> Any:
    return value if value is None or type(value) in (list, dict) else str(value)
