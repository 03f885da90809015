"""Writing the Parquet files of `data` and `quarantine`."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakesieve.engine import delta_log, parts
from lakesieve.engine.parts import PartWriter, Written
from lakesieve.errors import InputError
from lakesieve.kernels.buffers import as_numpy
from lakesieve.lake.publish import Run
from lakesieve.lake.tables import DATA, QUARANTINE, quarantine_names
from lakesieve.records import cells
from lakesieve.stages.shards import Shards
from lakesieve.stages.workspace import Workspace
from lakesieve.storage.places import Place


@dataclass(frozen=True)
class Columns:
    """How the columns that were read become those of `data`."""

    # Each is `_added_NAME` among the keys.
    added: Mapping[str, pa.DataType]
    # For columns that were read as text, and that a contract gives a type.
    types: Mapping[str, pa.DataType]
    # For another table than a lake's: the only columns that it gets, with its names for them.
    names: Mapping[str, str] | None

    def source(self, read: pa.Schema) -> list[pa.Field]:
        return [field for field in list(read)[:-1] if field.name not in self.added]

    def of_data(self, read: pa.Schema) -> pa.Schema:
        own = [
            field.with_type(self.types.get(field.name, field.type)) for field in self.source(read)
        ]
        whole = pa.schema([*own, *self.added.items(), *DATA.schema])
        if self.names is None:
            return whole
        return pa.schema(whole.field(name).with_name(theirs) for name, theirs in self.names.items())


def write_rows(
    rows: DataFrame, columns: Columns, run: Run, workspace: Workspace
) -> tuple[dict[str, Written], Counter[str]]:
    """With the rows that each check removed."""
    source = columns.source(workspace.shards.schema)
    names = quarantine_names(source, delta_log.schema_of(run.lake.table(QUARANTINE)))
    data = _Output.of(workspace, list(columns.of_data(workspace.shards.schema)))
    quarantine = _Output.of(
        workspace, [*QUARANTINE.schema, *map(pa.Field.with_name, source, names)]
    )
    values = [f"_added_{name}" for name in columns.added]
    own = rows.where(~F.col("_published")).select("_row", "_id", "_reason", "_check", *values)
    writer = _Writer(workspace.shards, columns, run.id, data, quarantine)
    files = workspace.run_groups(*workspace.by_shard(own), writer.write)
    written = {
        DATA.name: parts.written(*data, chain(*(own.kept for own in files))),
        QUARANTINE.name: parts.written(*quarantine, chain(*(own.removed for own in files))),
    }
    return written, sum((own.removed_by for own in files), Counter[str]())


class _Files(NamedTuple):
    kept: list[str]
    removed: list[str]
    removed_by: Counter[str]


class _Output(NamedTuple):
    folder: Place
    schema: pa.Schema

    @classmethod
    def of(cls, workspace: Workspace, fields: list[pa.Field]) -> "_Output":
        (folder := workspace.folder()).mkdir()
        return cls(folder, pa.schema(fields))


@dataclass(frozen=True)
class _Writer:
    shards: Shards
    columns: Columns
    run_id: str
    data: _Output
    quarantine: _Output

    def write(self, keys: pa.Table) -> _Files:
        order = keys["_task"][0].as_py()
        kept, removed = (PartWriter(*own, True, order) for own in (self.data, self.quarantine))
        standing = keys["_reason"].is_null()
        for own, rows in self.shards.fetch(keys.filter(standing)):
            kept.write(self._kept(own, rows))
        source = [field.name for field in self.columns.source(self.shards.schema)]
        for own, rows in self.shards.fetch(keys.filter(~as_numpy(standing))):
            lead = [pa.repeat(self.run_id, len(own)), own["_id"], rows["_source"], own["_reason"]]
            rest = rows.select(["_raw", "_shape", *source]).columns
            removed.write(pa.record_batch([*lead, *rest], schema=self.quarantine.schema))
        return _Files(
            kept.close(), removed.close(), Counter(keys["_check"].drop_null().to_pylist())
        )

    def _kept(self, keys: pa.RecordBatch, rows: pa.RecordBatch) -> pa.RecordBatch:
        found = dict(zip(rows.schema.names, rows.columns, strict=True)) | {"_id": keys["_id"]}
        found |= {name: keys[f"_added_{name}"] for name in self.columns.added}
        found |= {name: _typed(rows[name], kind, name) for name, kind in self.columns.types.items()}
        names = self.data.schema.names if self.columns.names is None else self.columns.names
        return pa.record_batch([found[name] for name in names], schema=self.data.schema)


def _typed(column: pa.Array, kind: pa.DataType, name: str) -> pa.Array:
    typed = cells.parsed(column, kind)
    lost = column.filter(typed.is_null()).drop_null().cast(pa.string())
    if kind == pa.float64() and not pa.types.is_floating(column.type):
        lost = pa.concat_arrays([lost, _rounded(column, typed)])
    if (value := next(filter(None, lost.unique().to_pylist()), None)) is not None:
        raise InputError(
            f"column {name!r} holds {value[:40]}, which Delta's {kind} cannot: "
            "give the field another type, or a range"
        )
    return typed


def _rounded(column: pa.Array, floats: pa.Array) -> pa.Array:
    """The numbers that are too large for a float to keep their whole part."""
    large = column.filter(pc.greater_equal(pc.abs(floats), 2.0**53)).cast(pa.string())
    is_changed = [Decimal(text) != Decimal(repr(float(text))) for text in large.to_pylist()]
    return large.filter(pa.array(is_changed, pa.bool_()))
