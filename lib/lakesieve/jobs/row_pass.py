"""The fused pass: one task reads chunks and takes each through every row stage.

Every record, readable or not, leaves one row in a shard and one in the table of keys.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from lakesieve.engine.parts import PartWriter
from lakesieve.kernels.buffers import as_numpy
from lakesieve.kernels.digests import row_digests
from lakesieve.kernels.jit import Array
from lakesieve.records import columns
from lakesieve.records.chunks import Chunk
from lakesieve.records.options import Reading
from lakesieve.records.problems import Rejected
from lakesieve.records.schemas import Kind, SchemaPlan
from lakesieve.stages.kinds import READING_CHECK, RowStage, TableStage
from lakesieve.stages.rows import Rows
from lakesieve.stages.shards import TASK_SHIFT, ShardWriter

FINDINGS = pa.list_(pa.struct(dict.fromkeys(["check", "reason", "action", "detail"], pa.string())))
KEYS = {
    # `_place` orders the rows, and `_digest` tells a known id from a changed row on append.
    **dict.fromkeys(["_row", "_place", "_digest"], pa.int64()),
    # A row with a `_reason` goes to quarantine.
    **dict.fromkeys(["_id", "_reason"], pa.string()),
    **dict.fromkeys(["_published", "_unread"], pa.bool_()),
    "_findings": FINDINGS,
}


class Origin(NamedTuple):
    """Where a task's records come from. Those of a file have an order, and each its number."""

    order: int
    name: str
    is_file: bool
    published: bool = False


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
    """Some rows of a chunk: their columns, their record numbers, and their keys so far."""

    batch: pa.RecordBatch
    numbers: Array
    keys: dict[str, Any]

    def take(self, picks: Any) -> "_Part":
        keys = {name: column.take(picks) for name, column in self.keys.items()}
        return _Part(self.batch.take(picks), self.numbers[picks], keys)


@dataclass(frozen=True)
class RowPass:
    plan: SchemaPlan
    options: Reading
    row_stages: Sequence[tuple[str, RowStage]]
    table_stages: Sequence[TableStage]
    with_digests: bool

    @cached_property
    def keys(self) -> pa.Schema:
        return pa.schema([*KEYS.items(), *(f for s in self.table_stages for f in s.columns)])

    def run(self, chunks: Iterable[Chunk], origin: Origin, task: int, folder: Path) -> Report:
        shards = ShardWriter(folder / "shards", task)
        keys = PartWriter(folder / "keys", self.keys, compress=False, order=task)
        report = Report(task, shards.attempt)
        for chunk in chunks:
            records = len(chunk.numbers) + len(chunk.rejected)
            report.totals["published" if origin.published else "input"] += records
            if not self.plan.holds(chunk.kinds):
                report.misfits |= chunk.kinds
            if report.misfits:
                continue
            parts = list(self._parts(chunk, origin, report))
            stored = [_with_extras(part, origin) for part in parts]
            report.totals["bytes"] += sum(batch.nbytes for batch in stored)
            ends = np.cumsum([len(batch) for batch in stored])
            for part, rows in zip(parts, np.split(shards.write(stored), ends), strict=False):
                keys.write(self._keys(part, rows, origin))
        report.files = keys.close()
        return report

    def _parts(self, chunk: Chunk, origin: Origin, report: Report) -> Iterator[_Part]:
        """The chunk's rows as they fall, and last those that passed every stage."""
        if chunk.rejected:
            yield self._rejected(chunk.rejected)
        if not len(chunk.numbers):
            return
        part = _Part(
            chunk.batch, np.asarray(chunk.numbers), {"_id": self._ids(chunk, origin, report)}
        )
        rows = Rows(part.batch, self.options)
        findings: dict[int, list[tuple[str, ...]]] = {}
        for check, stage in () if origin.published else self.row_stages:
            rows, flags = stage.apply(rows)
            part = part._replace(batch=rows.batch)
            reasons: dict[int, str] = {}
            for flag in flags:
                findings.setdefault(int(part.numbers[flag.row]), []).append((check, *flag[1:]))
                if flag.action == "drop":
                    reasons.setdefault(flag.row, flag.reason)
            if reasons:
                fallen = _with_findings(part.take(np.array(list(reasons))), findings)
                yield fallen._replace(keys=fallen.keys | {"_reason": pa.array(reasons.values())})
                part = part.take(np.delete(np.arange(len(rows)), list(reasons)))
                if not len(rows := Rows(part.batch, self.options)):
                    return
        for table_stage in self.table_stages:
            part.keys.update(table_stage.describe(rows))
        report.totals["tokens"] += len(rows.tokens.hashes) if self.table_stages else 0
        yield _with_findings(part, findings)

    def _ids(self, chunk: Chunk, origin: Origin, report: Report) -> pa.Array:
        name = self.options.id and columns.find(chunk.batch.schema, self.options.id)
        if not name or origin.published:
            return chunk.hashes
        ids = columns.as_text(chunk.batch, name)
        absent = np.flatnonzero(as_numpy(pc.equal(ids, "").fill_null(True)))
        if len(absent) and not report.without_id:
            report.without_id = _sources(np.asarray(chunk.numbers)[absent[:1]], origin)[0].as_py()
        return ids

    def _rejected(self, rejected: list[Rejected]) -> _Part:
        raws = [record.raw.rstrip(b"\r\n") for record in rejected]
        found = [
            (READING_CHECK, r.problem.reason, "drop", _valid(r.problem.detail)) for r in rejected
        ]
        keys = {
            "_id": [xxhash.xxh3_128_hexdigest(raw) for raw in raws],
            "_raw": pa.array([raw.decode(errors="backslashreplace") for raw in raws]),
            "_reason": [record.problem.reason for record in rejected],
            "_findings": pa.array([[finding] for finding in found], FINDINGS),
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
            named["_digest"] = row_digests(part.batch.drop_columns("_shape"))[:, 0].view(np.int64)
        arrays = {name: v if isinstance(v, pa.Array) else pa.array(v) for name, v in named.items()}
        return columns.conformed(arrays, len(rows), self.keys)


def _with_findings(part: _Part, findings: dict[int, Any]) -> _Part:
    if not findings:
        return part
    listed = pa.array([findings.get(number) for number in part.numbers.tolist()], FINDINGS)
    return part._replace(keys=part.keys | {"_findings": listed})


def _with_extras(part: _Part, origin: Origin) -> pa.RecordBatch:
    raw = part.keys.get("_raw") or pa.nulls(len(part.numbers), pa.string())
    sourced = part.batch.append_column("_source", _sources(part.numbers, origin))
    return sourced.append_column("_raw", raw)


def _sources(numbers: Array, origin: Origin) -> pa.Array:
    if not origin.is_file:
        return pa.repeat(origin.name, len(numbers))
    return pc.binary_join_element_wise(origin.name, pa.array(numbers).cast(pa.string()), ":")


def _valid(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
