"""What every reader gives: a bounded run of records, as columns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lakesieve.kernels.digests import hex_text, row_digests
from lakesieve.kernels.jit import Array
from lakesieve.records import columns, json_text
from lakesieve.records.layouts import Layout
from lakesieve.records.problems import Rejected


@dataclass
class Chunk:
    # The run's columns, `_shape` last.
    batch: pa.RecordBatch
    numbers: Sequence[int] | Array
    hashes: pa.Array
    rejected: list[Rejected] = field(default_factory=list)
    # Each (column, kind of JSON value) met. One that the schema does not hold means reading again.
    kinds: set[tuple[str, str]] = field(default_factory=set)
    # Whether the hashes are a lake's ids, which may be anything.
    carries_ids: bool = False
    # A lake's `_source`.
    sources: pa.Array | None = None


def shape_of(
    layout: Layout, keys: Sequence[str], names: Sequence[str | None], origin: str | None
) -> dict[str, Any]:
    """The start of a row's `_shape`. `names` has each key's column, if it has one. `origin` is
    `json`, where a null is stated, or `csv`, where every value is text."""
    column = dict(zip(keys, names, strict=True))
    shape: dict[str, Any] = {"layout": layout.name, "keys": keys}
    if origin:
        shape["from"] = origin
    if layout.text:
        shape["text"] = [column.get(key) or key for key in layout.text]
    if layout.label:
        shape["label"] = column.get(layout.label) or layout.label
    if renamed := {key: name for key, name in column.items() if name not in (key, None)}:
        shape["columns"] = renamed
    return shape


@dataclass(frozen=True)
class TableForm:
    """How the columns of a CSV file, a Parquet file or a table become the run's columns."""

    schema: pa.Schema
    shape: str
    is_lake: bool = False

    @classmethod
    def of(cls, schema: pa.Schema, layout: Layout, origin: str | None = None) -> "TableForm":
        names = columns.distinct_names(schema.names)
        # Keys that repeat or are blank cannot be told apart, so their columns' names stand in.
        keys = schema.names if len(set(schema.names)) == len(names) else names
        shape = shape_of(layout, keys, names, origin)
        if layout.chat:
            shape["chat_columns"] = layout.chat
        return cls(pa.schema(zip(names, schema.types, strict=True)), json_text.dumps(shape))

    @classmethod
    def of_lake(cls, schema: pa.Schema, layout: Layout) -> "TableForm":
        """Its rows bring ids and shapes. The layout is for those that another writer added."""
        own = pa.schema([field for field in schema if field.name not in columns.RESERVED])
        return cls(schema, cls.of(own, layout).shape, is_lake=True)

    def chunk(
        self, arrays: Sequence[pa.Array], numbers: Sequence[int] | Array, run: pa.Schema
    ) -> Chunk:
        own = pa.schema([(f.name, columns.storable(f.type)) for f in self.schema])
        source = columns.conformed(dict(zip(own.names, arrays, strict=True)), len(numbers), own)
        named = dict(zip(own.names, source.columns, strict=True))
        shapes, ids = named.get("_shape", pa.nulls(len(numbers), pa.string())), named.get("_id")
        named["_shape"] = shapes.fill_null(self.shape)
        if ids is None or ids.null_count:
            hashes = hex_text(row_digests(source))
            ids = hashes if ids is None else pc.coalesce(ids, hashes)
        batch = columns.conformed(named, len(numbers), run)
        return Chunk(batch, numbers, ids, carries_ids=self.is_lake, sources=named.get("_source"))
