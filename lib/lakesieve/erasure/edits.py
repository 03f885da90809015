"""What erasing does to each of a lake's tables."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakesieve.erasure.mentions import ERASED, Mentions
from lakesieve.erasure.selection import Selection
from lakesieve.erasure.table_files import File
from lakesieve.kernels.buffers import as_numpy
from lakesieve.kernels.digests import hex_text
from lakesieve.kernels.jit import Array
from lakesieve.lake import tables
from lakesieve.lake.decisions import CHECK, SAMPLE
from lakesieve.lake.tombstones import ID, marks, record_marks


def _among(column: pa.Array, values: Collection[str]) -> Array:
    return as_numpy(pc.is_in(column, pa.array([*values], pa.string())))


def _without(batch: pa.RecordBatch, goes: Array) -> pa.RecordBatch:
    return batch.filter(~goes) if goes.any() else batch


def _with(batch: pa.RecordBatch, rows: Array, **values: pa.Array | None) -> pa.RecordBatch:
    for name, value in values.items() if rows.any() else ():
        column = pc.if_else(
            rows, pa.nulls(len(batch), pa.string()) if value is None else value, batch[name]
        )
        if not column.equals(batch[name]):
            batch = batch.set_column(batch.schema.get_field_index(name), name, column)
    return batch


@dataclass(frozen=True)
class Edits:
    """A batch that has no trace of the rows is returned itself."""

    rows: Selection
    mentions: Mentions
    # The runs that stored none of their rows, and may have read the erased ones.
    blind_runs: Collection[str]
    current_runs: Collection[str]
    # Erased names in the tables of `agreement`, by column.
    voters: dict[str, set[str]]

    def edit(self, file: File, batch: pa.RecordBatch, at: int) -> pa.RecordBatch:
        table = file.table
        if table in (tables.DATA, tables.QUARANTINE):
            goes = self.rows.masks.get(file)
            return batch if goes is None else _without(batch, goes[at : at + len(batch)])
        own = {
            tables.FINDINGS.name: self._findings,
            tables.DECISIONS.name: self._decisions,
            tables.PROFILES.name: self._profiles,
            tables.METRICS.name: self._metrics,
        }
        if table.name in own:
            return own[table.name](batch)
        goes = np.zeros(len(batch), bool)
        if table == tables.ANSWERS:
            # An audit may have asked about the same text under another id.
            goes = ~np.isin(record_marks(batch["_id"]), self.rows.stored_records)
        for key in table.erasure_keys:
            goes |= (
                self.rows.has(batch[key]) if key == "_id" else _among(batch[key], self.voters[key])
            )
        return _without(batch, goes)

    def is_touched(self, findings: pa.RecordBatch) -> Array:
        """Whether a finding's example would show an erased row."""
        found: Array = self.rows.has(findings["_id"]) | self.rows.has(findings["related_id"])
        return found | self._may_quote(findings)

    def _may_quote(self, findings: pa.RecordBatch) -> Array:
        ids, runs = findings["_id"], findings["run_id"]
        is_unknown = ~np.isin(record_marks(ids), self.rows.stored_records)
        is_shared = np.isin(marks(ID, ids), self.rows.shared_ids) & ~_among(runs, self.current_runs)
        found: Array = is_shared | (is_unknown & _among(runs, self.blind_runs))
        return found

    def _findings(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        batch = _without(batch, self.rows.has(batch["_id"]))
        batch = _with(batch, self.rows.has(batch["related_id"]), related_id=None, detail=None)
        return _with(batch, self._may_quote(batch), detail=None)

    def _decisions(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Who decided, and when, stays. Runs count the decisions to tell which are pending."""
        goes = self.rows.has(batch["_id"])
        names = pc.binary_join_element_wise(ERASED, hex_text(marks(ID, batch["_id"])[:, None]), " ")
        figures = pc.if_else(_among(batch["action"], (SAMPLE, CHECK)), batch["value"], None)
        blank = dict.fromkeys(["note", "content", "result", "before"])
        return _with(batch, goes, _id=names, value=figures, **blank)

    def _profiles(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        batch = _without(batch, _among(batch["run_id"], self.blind_runs))
        scrubbed = pa.array(map(self.mentions.profile, batch["profile"].to_pylist()), pa.string())
        return _with(batch, np.ones(len(batch), bool), profile=scrubbed)

    def _metrics(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        slices = batch["slice"]
        named = filter(self.mentions.is_in, slices.drop_null().unique().to_pylist())
        is_blind = _among(batch["run_id"], self.blind_runs) & as_numpy(slices.is_valid())
        return _without(batch, _among(slices, [*named]) | is_blind)
