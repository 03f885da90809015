"""The tasks that turn rows into records, and records into shards."""

import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakesieve.delivery import column_types, formats, trainer_info
from lakesieve.delivery.column_types import Types
from lakesieve.delivery.manifest import sha256_of
from lakesieve.delivery.planning import IN_SHARD
from lakesieve.engine.parts import PartWriter
from lakesieve.kernels.buffers import as_numpy
from lakesieve.kernels.jit import Array
from lakesieve.records import chats, json_text, trainer_layouts
from lakesieve.records.dialogues import dialogue_of
from lakesieve.records.originals import Form, Row, formed
from lakesieve.records.problems import UnreadableError
from lakesieve.records.trainer_layouts import Needs
from lakesieve.stages.shards import Shards
from lakesieve.storage import places
from lakesieve.storage.places import Place

SOURCE = "source"
LEFT_OUT = pa.schema(
    {"_row": pa.int64(), "is_unread": pa.bool_()}
    | dict.fromkeys(["_id", "_source", "reason", "detail"], pa.string())
)
RUN_BYTES = 4 << 20
# By position, a reason and its detail.
Faults = dict[int, tuple[str, str | None]]


@dataclass
class Shard:
    number: int
    set: str
    file: Place
    rows: int = 0
    sha256: str = ""
    types: Types = field(default_factory=dict)
    # How many records have each key, and the ways in which a trainer would have to read them.
    keys: Counter[str] = field(default_factory=Counter)
    readings: list[dict[str, Any] | None] = field(default_factory=list)
    # Its batches, while they wait to hear the types of all shards.
    stashed: list[Place] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Writer:
    shards: Shards
    layout: str
    format: str
    needs: Needs
    # The column that the folders' names stand for.
    split_by: str | None
    folder: Place
    scratch: Place

    def convert(self, keys: pa.Table) -> Shard:
        first = keys.slice(0, 1).to_pylist()[0]
        shard = Shard(first["_task"], first["_set"], self.folder / uuid.uuid4().hex)
        left_out = PartWriter(self.scratch, LEFT_OUT, False, shard.number)
        with ExitStack() as stack:
            file = stack.enter_context(places.writer(shard.file)) if self.is_lines else None
            for own, rows in self._runs(keys):
                records, forms, faults = self._records(own, rows)
                if faults:
                    left_out.write(_left_out(own, rows, faults))
                if records:
                    self._add(shard, records, forms)
                if file:
                    file.write(json_text.lines(records))
        shard.left_out = left_out.close()
        return replace(shard, sha256=sha256_of(shard.file)) if self.is_lines else shard

    @property
    def is_lines(self) -> bool:
        return self.format not in formats.WRITERS

    def finish(self, types: Types, shard: Shard) -> Shard:
        file, write = self.folder / uuid.uuid4().hex, formats.WRITERS[self.format]
        write(file, formats.stashed(shard.stashed, types), types, shard.rows)
        return replace(shard, file=file, sha256=sha256_of(file))

    def _runs(self, keys: pa.Table) -> Iterator[tuple[pa.RecordBatch, pa.RecordBatch]]:
        """In the shard's order, and cut at places that depend on the rows alone."""
        (ordered,) = keys.sort_by(IN_SHARD).combine_chunks().to_batches()
        addresses = as_numpy(ordered["_row"])
        runs = np.cumsum(as_numpy(ordered["_bytes"])) // RUN_BYTES
        starts = np.flatnonzero(np.diff(runs, prepend=-1)).tolist()
        # Rows that lie in another order are fetched once, not once for each run.
        is_scattered = (np.diff(addresses) < 0).sum() > len(starts)
        whole = self._fetched(addresses) if is_scattered else None
        for start, end in zip(starts, [*starts[1:], len(ordered)], strict=True):
            rows = whole[start:end] if whole else self._fetched(addresses[start:end])
            yield ordered[start:end], rows

    def _fetched(self, addresses: Array) -> pa.RecordBatch:
        found = pa.concat_batches(
            [own for _, own in self.shards.fetch(pa.table({"_row": addresses}))]
        )
        is_in_order = (np.diff(addresses) > 0).all()
        return found if is_in_order else found.take(np.argsort(np.argsort(addresses)))

    def _records(
        self, keys: pa.RecordBatch, rows: pa.RecordBatch
    ) -> tuple[list[Row], list[Form], Faults]:
        """With their forms, and why others were left out."""
        reasons = as_numpy(keys["_reason"])
        faults: Faults = {at: (reasons[at], None) for at in np.flatnonzero(reasons).tolist()}
        readable = np.flatnonzero(as_numpy(keys["_reason"].is_null()))
        batch = rows.select(range(len(self.shards.schema)))
        records, forms = [], []
        for at, (row, form) in zip(
            readable.tolist(), formed(batch.take(readable) if faults else batch), strict=True
        ):
            try:
                records.append(self._record(row, form))
                forms.append(form)
            except UnreadableError as problem:
                faults[at] = problem.reason, problem.detail
        return records, forms, faults

    def _record(self, row: Row, form: Form) -> Row:
        if self.layout == SOURCE:
            record = form.record(row)
        else:
            record = trainer_layouts.record_of(dialogue_of(row, form), self.layout, self.needs)
        for name, value in form.added(row).items() if form.other_columns else ():
            if name != self.split_by:
                record.setdefault(name, value)
        return record

    def _known_types(self, forms: set[Form]) -> Types:
        spoken = {*trainer_layouts.TAKEN.get(self.layout, ())}
        for form in forms:
            spoken |= {*form.chat_keys, *chats.COLUMNS * form.is_stored_chat}
        typed = (own for own in self.shards.schema if own.type != pa.string())
        # `datasets` has no maps, so they become objects.
        typed = (own for own in typed if "map<" not in str(own.type))
        return {own.name: own.type for own in typed if own.name not in spoken}

    def _sample(self, records: list[Row], forms: list[Form]) -> list[Row]:
        """Enough of them to tell their types."""
        if any(
            pa.types.is_nested(own.type) and own.name not in chats.COLUMNS
            for own in self.shards.schema
        ):
            return records
        kinds = (
            (form, *own, *map(type, own.values())) if form.is_uniform else at
            for at, (own, form) in enumerate(zip(records, forms, strict=True))
        )
        return [*dict(zip(kinds, records, strict=True)).values()]

    def _add(self, shard: Shard, records: list[Row], forms: list[Form]) -> None:
        if self.is_lines:
            batch = column_types.batch_of(self._sample(records, forms), {})
        else:
            batch = column_types.batch_of(records, self._known_types({*forms}))
        kind = formats.hdf5_type if self.format == "hdf5" else lambda column: column.type
        types = {name: kind(batch[name]) for name in batch.schema.names}
        shard.types, shard.rows = (
            column_types.merged([shard.types, types]),
            shard.rows + len(records),
        )
        for keys, count in Counter(map(tuple, records)).items():
            shard.keys.update(dict.fromkeys(keys, count))
        for record in {tuple(own): own for own in records}.values():
            if (reading := trainer_info.reading_of(record)) not in shard.readings:
                shard.readings.append(reading)
        if not self.is_lines:
            shard.stashed.append(self.scratch / f"{uuid.uuid4().hex}.arrow")
            formats.stash(batch, shard.stashed[-1])


def _left_out(keys: pa.RecordBatch, rows: pa.RecordBatch, faults: Faults) -> pa.RecordBatch:
    chosen = sorted(faults)
    own, (reasons, details) = keys.take(chosen), zip(*map(faults.get, chosen), strict=True)
    sources = pc.coalesce(own["_origin"], rows["_source"].take(chosen))
    found = [own["_row"], own["_reason"].is_valid(), own["_id"], sources, reasons, details]
    return pa.record_batch(dict(zip(LEFT_OUT.names, found, strict=True)), schema=LEFT_OUT)
