"""The fused pass: one task reads chunks and takes each through every row stage.

Every record, readable or not, leaves one row in a shard and one in the table of keys.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from lakesieve.engine.parts import PartWriter
from lakesieve.kernels.buffers import as_numpy
from lakesieve.kernels.digests import row_digests
from lakesieve.kernels.jit import Array
from lakesieve.lake import tombstones
from lakesieve.lake.tables import DATA
from lakesieve.lake.tombstones import Tombstones
from lakesieve.records import columns
from lakesieve.records.chunks import Chunk
from lakesieve.records.options import Reading
from lakesieve.records.problems import Rejected
from lakesieve.records.schemas import Kind, SchemaPlan
from lakesieve.stages.kinds import (
    HELD,
    ORIGIN,
    PARDONED,
    READING_CHECK,
    MatchStage,
    NamedStage,
    RowStage,
    Scrubber,
    TableStage,
    scrubber_of,
)
from lakesieve.stages.rows import Flag, Rows
from lakesieve.stages.shards import TASK_SHIFT, ShardWriter
from lakesieve.storage.places import Place

FINDINGS = pa.list_(pa.struct(dict.fromkeys(["check", "reason", "action", "detail"], pa.string())))
KEYS = {
    # `_place` orders the rows, and `_digest` tells a known id from a changed row on append.
    **dict.fromkeys(["_row", "_place", "_digest"], pa.int64()),
    # A row with a `_reason` goes to quarantine, and `_check` sent it there.
    **dict.fromkeys(["_id", "_reason", "_check"], pa.string()),
    **dict.fromkeys(["_published", "_unread"], pa.bool_()),
    "_findings": FINDINGS,
}


class Origin(NamedTuple):
    """Where a task's records come from. Those of a file have an order, and each its number."""

    order: int
    name: str
    is_file: bool
    published: bool = False
    # Rows from one of the lake's own tables keep their ids and sources, and are not cleaned twice.
    revised: str = ""
    # What a tombstone knows it by: a file's hash, or a table's name.
    mark: str = ""


@dataclass
class Report:
    """What a task tells the driver."""

    task: int
    attempt: str
    files: list[str] = field(default_factory=list)
    totals: Counter[str] = field(default_factory=Counter)
    # Kinds of value that the schema could not hold, and the first record with no id.
    misfits: set[Kind] = field(default_factory=set)
    without_id: str | None = None


class _Part(NamedTuple):
    """A chunk's readable or unreadable rows: their columns, record numbers and keys."""

    batch: pa.RecordBatch
    numbers: Array
    keys: dict[str, Any]
    # By their content or groups.
    are_forgotten: Array | bool = False


@dataclass(frozen=True)
class RowPass:
    plan: SchemaPlan
    options: Reading
    # Each with the name of its check.
    stages: Sequence[NamedStage]
    with_digests: bool = False
    # An audit looks at each text once, and never comes back to it.
    keeps_text: bool = True
    # The checks whose drops only mark a row.
    measuring: frozenset[str] = frozenset()
    tombstones: Tombstones | None = None

    @cached_property
    def keys(self) -> pa.Schema:
        return pa.schema([*KEYS.items(), *(f for _, stage in self.stages for f in stage.columns)])

    @cached_property
    def scrubber(self) -> Scrubber:
        return scrubber_of(stage for _, stage in self.stages)

    @cached_property
    def added(self) -> dict[str, pa.DataType]:
        matching = (stage for _, stage in self.stages if isinstance(stage, MatchStage))
        return {name: kind for stage in matching for name, kind in stage.added_columns().items()}

    def run(self, chunks: Iterable[Chunk], origin: Origin, task: int, folder: Place) -> Report:
        shards = ShardWriter(folder / "shards", task, self.keeps_text)
        keys = PartWriter(folder / "keys", self.keys, compress=False, order=task)
        report = Report(task, shards.attempt)
        for chunk in chunks:
            records = len(chunk.numbers) + len(chunk.rejected)
            report.totals["published" if origin.published else "input"] += records
            if not self.plan.holds(chunk.kinds):
                report.misfits |= chunk.kinds
            if report.misfits or not records:
                continue
            parts = [self._rejected(chunk.rejected)] if chunk.rejected else []
            parts += [self._staged(chunk, origin, report)] if len(chunk.numbers) else []
            stored = [_with_extras(part, origin) for part in parts]
            report.totals["bytes"] += sum(batch.nbytes for batch in stored)
            ends = np.cumsum([len(batch) for batch in stored])
            for part, rows in zip(parts, np.split(shards.write(stored), ends), strict=False):
                own = self._keys(part, rows, origin)
                if self.tombstones and not origin.published:
                    own = own.filter(~_are_forgotten(self.tombstones, part, own["_id"], origin))
                    report.totals["forgotten"] += len(rows) - len(own)
                keys.write(own)
        report.files = keys.close()
        return report

    def _staged(self, chunk: Chunk, origin: Origin, report: Report) -> _Part:
        """A dropped row stays in the batch, so that all stages share one tokenization, but no
        later stage can drop or mark it again."""
        rows = Rows(chunk.batch, self.options, {ORIGIN: chunk.sources} if chunk.sources else {})
        findings: dict[int, list[tuple[str | None, ...]]] = {}
        fallen: dict[int, tuple[str, str]] = {}
        for check, stage in self.stages:
            if isinstance(stage, RowStage) and _takes(stage, origin):
                if stage.needs_ids:
                    rows.notes["_id"] = self._ids(chunk, rows, origin, report)
                    rows.notes[HELD] = np.full(len(rows), origin.revised == DATA.name)
                rows, flags = stage.apply(rows)
                if check in self.measuring:
                    flags = [flag._replace(action="review") for flag in flags]
                if stage.can_be_overruled and PARDONED in rows.notes:
                    flags = [_overruled(flag, rows.notes[PARDONED]) for flag in flags]
                if isinstance(stage, Scrubber):
                    _scrub_diffs(stage, findings, {flag.row for flag in flags})
                for flag in [f for f in flags if f.row not in fallen or f.action == "edit"]:
                    findings.setdefault(flag.row, []).append((check, *flag[1:]))
                    if flag.action == "drop":
                        fallen.setdefault(flag.row, (check, flag.reason))
        keys = rows.notes | {"_id": self._ids(chunk, rows, origin, report)}
        for _, stage in self.stages:
            if isinstance(stage, TableStage) and (
                stage.describes_published or not origin.published
            ):
                keys |= stage.describe(rows)
        # Only where a stage has asked for them.
        report.totals["tokens"] += len(rows.tokens.hashes) if "tokens" in vars(rows) else 0
        if findings:
            keys["_findings"] = _spread(findings, FINDINGS, len(rows))
            for at, name in enumerate(("_check", "_reason")):
                keys[name] = _spread(
                    {r: own[at] for r, own in fallen.items()}, pa.string(), len(rows)
                )
        keys |= {"_source": chunk.sources} if origin.revised else {}
        part = _Part(rows.batch, np.asarray(chunk.numbers), keys)
        if own := self.tombstones:
            # Redaction may have changed a group's name.
            groups = own.hold_groups(chunk.batch) | own.hold_groups(rows.batch)
            texts = own.hold(tombstones.text_marks(rows.content))
            same = own.hold(tombstones.row_marks(keys["_id"], rows.batch, rows.content))
            part = part._replace(are_forgotten=groups | texts | same)
        return part

    def _ids(self, chunk: Chunk, rows: Rows, origin: Origin, report: Report) -> pa.Array:
        name = self.options.id and columns.find(chunk.batch.schema, self.options.id)
        if origin.revised:
            return chunk.hashes
        if not name or origin.published:
            carried = chunk.carries_ids and not origin.published
            return self.scrubber.safe_ids(chunk.hashes, chunk.hashes) if carried else chunk.hashes
        ids = columns.as_text(chunk.batch, name)
        absent = np.flatnonzero(as_numpy(pc.equal(ids, "").fill_null(True)))
        if len(absent) and not report.without_id:
            report.without_id = _sources(np.asarray(chunk.numbers)[absent[:1]], origin)[0].as_py()
        return self.scrubber.safe_ids(ids, columns.as_text(rows.batch, name))

    def _rejected(self, rejected: list[Rejected]) -> _Part:
        raws = [record.raw.rstrip(b"\r\n") for record in rejected]
        problems = [record.problem for record in rejected]
        details = (self.scrubber.safe_text(_valid(problem.detail)) for problem in problems)
        found = [
            [(READING_CHECK, p.reason, "drop", d)] for p, d in zip(problems, details, strict=True)
        ]
        keys = {
            "_id": [xxhash.xxh3_128_hexdigest(raw) for raw in raws],
            "_raw": pa.array(map(self.scrubber.safe_raw, raws), pa.string()),
            "_reason": [problem.reason for problem in problems],
            "_check": [READING_CHECK] * len(raws),
            "_findings": pa.array(found, FINDINGS),
        }
        blank = columns.conformed({}, len(raws), self.plan.schema)
        return _Part(blank, np.array([record.number for record in rejected]), keys)

    def _keys(self, part: _Part, rows: Array, origin: Origin) -> pa.RecordBatch:
        named = part.keys | {
            "_row": rows,
            "_place": (origin.order << TASK_SHIFT) + part.numbers * origin.is_file,
            "_published": np.full(len(rows), origin.published),
            "_unread": np.full(len(rows), "_raw" in part.keys),
        }
        if self.with_digests:
            own = [name for name in part.batch.schema.names if name not in (*self.added, "_shape")]
            named["_digest"] = row_digests(part.batch.select(own))[:, 0].view(np.int64)
        arrays = {name: v if isinstance(v, pa.Array) else pa.array(v) for name, v in named.items()}
        return columns.conformed(arrays, len(rows), self.keys)


def _are_forgotten(held: Tombstones, part: _Part, ids: pa.Array, origin: Origin) -> Array:
    of_source = held.hold(tombstones.marks(tombstones.SOURCE, [origin.mark]))
    found: Array = held.hold(tombstones.record_marks(ids)) | of_source | part.are_forgotten
    return found


def _takes(stage: RowStage, origin: Origin) -> bool:
    return not (origin.published or (origin.revised and stage.edits))


def _overruled(flag: Flag, pardoned: Array) -> Flag:
    return flag._replace(action="review") if flag.action == "drop" and pardoned[flag.row] else flag


def _spread(by_row: dict[int, Any], kind: pa.DataType, rows: int) -> pa.Array:
    """Null for the other rows, which are most."""
    places = np.full(rows, len(by_row))
    places[list(by_row)] = np.arange(len(by_row))
    return pa.array([*by_row.values(), None], kind).take(places)


def _scrub_diffs(scrubber: Scrubber, findings: dict[int, Any], touched: set[int]) -> None:
    for row, own in findings.items():
        findings[row] = [
            (
                *lead,
                action,
                scrubber.safe_diff(detail, row in touched) if action == "edit" else detail,
            )
            for *lead, action, detail in own
        ]


def _with_extras(part: _Part, origin: Origin) -> pa.RecordBatch:
    raw = part.keys.get("_raw") or pa.nulls(len(part.numbers), pa.string())
    sources = part.keys.get("_source") or _sources(part.numbers, origin)
    sourced = part.batch.append_column("_source", sources)
    return sourced.append_column("_raw", raw)


def _sources(numbers: Array, origin: Origin) -> pa.Array:
    if not origin.is_file:
        return pa.repeat(origin.name, len(numbers))
    return pc.binary_join_element_wise(origin.name, pa.array(numbers).cast(pa.string()), ":")


def _valid(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
