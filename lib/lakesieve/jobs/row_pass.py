"""The fused pass: one task reads a chunk and takes it through every row stage.

Its output has one row for each record, readable or not, so nothing can go missing later.
"""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from lakesieve.kernels.buffers import as_numpy
from lakesieve.kernels.digests import row_digests
from lakesieve.records import columns
from lakesieve.records.chunks import Chunk, TableForm
from lakesieve.records.files import Span
from lakesieve.records.options import Reading
from lakesieve.records.problems import Rejected
from lakesieve.records.readers import Reader
from lakesieve.records.schemas import SchemaPlan
from lakesieve.stages.kinds import READING_CHECK, RowStage, TableStage
from lakesieve.stages.rows import Rows, plain_names

Batches = Iterator[pa.RecordBatch]
Columns = dict[str, Any]
# `_row` is a task's number followed by this many bits for the row's place in the task.
PLACE_BITS = 32
FINDING = pa.struct(dict.fromkeys(["check", "reason", "action", "detail"], pa.string()))
COUNT = pa.struct({"name": pa.string(), "value": pa.int64()})
BOOKKEEPING = {
    **dict.fromkeys(["_row", "_place", "_digest"], pa.int64()),
    **dict.fromkeys(["_id", "_source", "_reason", "_raw"], pa.string()),
    "_published": pa.bool_(),
    "_findings": pa.list_(FINDING),
    # Counts about a whole chunk, carried by a row of their own that has no `_row`.
    "_tally": pa.list_(COUNT),
}


@dataclass(frozen=True)
class Origin:
    task: int
    name: str
    # A file's rows have an order and each its own `_source`.
    first_number: int | None
    published: bool = False


@dataclass(frozen=True)
class RowPass:
    plan: SchemaPlan
    options: Reading
    row_stages: Sequence[tuple[str, RowStage]]
    table_stages: Sequence[TableStage]
    # Whether to hash each row's content, to tell a known id from a changed row on append.
    with_digests: bool

    @cached_property
    def output(self) -> pa.Schema:
        own = zip(plain_names(self.plan.schema), self.plan.schema.types, strict=True)
        described = [field for stage in self.table_stages for field in stage.columns]
        return pa.schema([*own, *BOOKKEEPING.items(), *described])

    def read_file(self, task: tuple[int, Reader, Span]) -> Batches:
        number, reader, span = task
        origin = Origin(number, str(span.path), span.records_before)
        for chunk in reader.chunks(span, self.plan.schema):
            yield from self.process(chunk, origin)

    def read_table(self, form: TableForm, first: Origin, tables: Iterator[pa.Table]) -> Batches:
        """Each table has the source's columns and then the number of its partition."""
        done = 0
        for table in tables:
            task = first.task + table[-1][0].as_py()
            for batch in table.combine_chunks().to_batches():
                numbers = range(done, done := done + batch.num_rows)
                chunk = form.chunk(batch.columns[:-1], numbers, self.plan.schema)
                yield from self.process(chunk, first, task)

    def process(self, chunk: Chunk, origin: Origin, task: int | None = None) -> Batches:
        tally = Counter({"bytes": chunk.batch.nbytes})
        tally["published" if origin.published else "input"] = len(chunk.numbers) + len(
            chunk.rejected
        )
        if not self.plan.holds(chunk.kinds):
            tally.update(f"kind {json.dumps(kind)}" for kind in chunk.kinds)
        else:
            if chunk.rejected:
                yield self._rejected(chunk.rejected, origin)
            if len(chunk.numbers):
                marks = _marks(chunk.numbers, origin, task)
                marks["_id"] = self._ids(chunk, marks, origin, tally)
                yield from self._staged(Rows(chunk.batch, self.options), marks, origin)
        yield self._output({"_tally": pa.array([list(tally.items())], pa.list_(COUNT))})

    def _ids(self, chunk: Chunk, marks: Columns, origin: Origin, tally: Counter[str]) -> pa.Array:
        if not self.options.id or origin.published:
            return chunk.hashes
        name = columns.find(chunk.batch.schema, self.options.id)
        ids = columns.as_text(chunk.batch, name) if name else chunk.hashes
        if len(absent := np.flatnonzero(as_numpy(pc.equal(ids, "").fill_null(True)))):
            tally[f"no_id {marks['_source'][absent[0]].as_py()}"] = int(
                marks["_row"][absent[0]].as_py()
            )
        return ids

    def _staged(self, rows: Rows, marks: Columns, origin: Origin) -> Batches:
        """Each stage sees only the rows that are still standing."""
        findings: dict[int, list[tuple[str, ...]]] = {}
        for check, stage in () if origin.published else self.row_stages:
            rows, flags = stage.apply(rows)
            keys, reasons = as_numpy(marks["_row"]), {}
            for flag in flags:
                findings.setdefault(int(keys[flag.row]), []).append((check, *flag[1:]))
                if flag.action == "drop":
                    reasons.setdefault(flag.row, flag.reason)
            if reasons:
                fallen, own = _taken(rows, marks, np.array(list(reasons)))
                yield self._finished(
                    fallen, own | {"_reason": pa.array(reasons.values())}, findings
                )
                rows, marks = _taken(rows, marks, np.delete(np.arange(len(rows)), list(reasons)))
            if not len(rows):
                return
        for table_stage in self.table_stages:
            marks = marks | table_stage.describe(rows)
        yield self._finished(rows, marks, findings)

    def _finished(self, rows: Rows, marks: Columns, findings: dict[int, Any]) -> pa.RecordBatch:
        own = dict(zip(plain_names(self.plan.schema), rows.batch.columns, strict=True))
        if findings:
            listed = [findings.get(key) for key in marks["_row"].to_pylist()]
            own["_findings"] = pa.array(listed, pa.list_(FINDING))
        if self.with_digests:
            own["_digest"] = row_digests(rows.batch.drop_columns("_shape"))[:, 0].view(np.int64)
        return self._output(own | marks)

    def _rejected(self, rejected: list[Rejected], origin: Origin) -> pa.RecordBatch:
        raws = [record.raw.rstrip(b"\r\n") for record in rejected]
        problems = [record.problem for record in rejected]
        findings = [(READING_CHECK, p.reason, "drop", _valid(p.detail)) for p in problems]
        own = {
            "_id": pa.array([xxhash.xxh3_128_hexdigest(raw) for raw in raws]),
            "_raw": pa.array([raw.decode(errors="backslashreplace") for raw in raws]),
            "_reason": pa.array([problem.reason for problem in problems]),
            "_findings": pa.array([[finding] for finding in findings], pa.list_(FINDING)),
        }
        return self._output(_marks([record.number for record in rejected], origin, None) | own)

    def _output(self, named: Columns) -> pa.RecordBatch:
        arrays = {name: v if isinstance(v, pa.Array) else pa.array(v) for name, v in named.items()}
        return columns.conformed(arrays, len(next(iter(arrays.values()))), self.output)


def _valid(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def _marks(numbers: Sequence[int], origin: Origin, task: int | None) -> Columns:
    counted = np.asarray(numbers, np.int64)
    key = counted - (origin.first_number or 0) + ((task or origin.task) << PLACE_BITS)
    marks = {"_row": pa.array(key), "_published": pa.repeat(origin.published, len(key))}
    if origin.first_number is None:
        place = pa.repeat(origin.task << PLACE_BITS, len(key))
        return marks | {"_place": place, "_source": pa.repeat(origin.name, len(key))}
    source = pc.binary_join_element_wise(origin.name, pa.array(counted).cast(pa.string()), ":")
    return marks | {"_place": marks["_row"], "_source": source}


def _taken(rows: Rows, marks: Columns, picks: Any) -> tuple[Rows, Columns]:
    return Rows(rows.batch.take(picks), rows.options), {n: v.take(picks) for n, v in marks.items()}
