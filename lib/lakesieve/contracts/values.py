"""A batch of rows as the JSON values that a contract is about."""

import base64
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date, time
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakesieve.contracts import temporal
from lakesieve.contracts.subschemas import Subschemas
from lakesieve.kernels.buffers import as_numpy
from lakesieve.kernels.jit import Array
from lakesieve.records import cells, chats, json_text
from lakesieve.records.layouts import folded


class Form(NamedTuple):
    """All that a row's `_shape` says of its fields."""

    # (key, column)
    columns: tuple[tuple[str, str], ...]
    # The keys whose values are stored as JSON text, and those with no column, as JSON.
    nested: frozenset[str]
    spare: str
    # `json`, `csv`, or None for a table.
    origin: str | None


class View(NamedTuple):
    """How a contract sees records."""

    schemas: Subschemas
    nulls_are_absent: bool
    # By folded name: the contract's name of a top-level field, and those that allow "".
    names: dict[str, str]
    allowing_empty: frozenset[str]


@dataclass(frozen=True)
class Records:
    """Rows of one form."""

    batch: pa.RecordBatch
    form: Form
    view: View
    any_case: bool = False

    @cached_property
    def keys(self) -> dict[str, tuple[str, str]]:
        """By the contract's name. Only to JSON Schema on JSON does a key's case matter."""
        is_exact = self.form.origin == "json" and not (self.view.nulls_are_absent or self.any_case)
        return {
            key if is_exact else self.view.names.get(folded(key), key): (key, column)
            for key, column in self.form.columns
        }

    def take(self, rows: Array) -> "Records":
        return replace(self, batch=self.batch.take(rows))

    def column(self, name: str) -> pa.Array:
        """As it is stored, but for an empty CSV cell, which is null."""
        if name not in self.keys:
            return pa.nulls(len(self.batch), pa.string())
        own = self.batch[self.keys[name][1]]
        if own.type == pa.float32():
            # So that 0.3 is 0.3.
            return own.cast(pa.string()).cast(pa.float64())
        if (
            self.form.origin == "csv"
            and own.type == pa.string()
            and name not in self.view.allowing_empty
        ):
            return pc.if_else(pc.equal(own, ""), None, own)
        return own

    def is_nested(self, name: str) -> bool:
        return name in self.keys and self.keys[name][0] in self.form.nested

    def keeps_null(self, schemas: Subschemas) -> bool:
        """A table cannot tell a null from no value, so there it is whichever the schema allows."""
        is_stated = self.form.origin == "json" or "null" in schemas.types
        return is_stated and not self.view.nulls_are_absent

    def present(self, name: str) -> Array:
        if name in self.keys and self.keeps_null(self.view.schemas.field(name)):
            return np.ones(len(self.batch), bool)
        return as_numpy(self.column(name).is_valid())

    def values(self, name: str) -> list[Any]:
        """None where there is no value."""
        own, schemas = self.column(name), self.view.schemas.field(name)
        if self.is_nested(name):
            return [v and self._plain(json_text.loads(v), schemas) for v in own.to_pylist()]
        types = self.view.schemas.cell_types(name) if self.form.origin == "csv" else frozenset()
        if types and "string" not in types:
            return self._from_cells(own, schemas, types)
        values: list[Any] = own.to_pylist()
        if (
            pa.types.is_nested(own.type)
            or pa.types.is_temporal(own.type)
            or own.type == pa.binary()
        ):
            return [self._plain(value, schemas, own.type) for value in values]
        return values

    def _from_cells(self, own: pa.Array, schemas: Subschemas, types: frozenset[str]) -> list[Any]:
        """A cell that does not spell the field's type stays text, and so breaks the type's rule."""
        texts, values = own.cast(pa.string()), None
        for kind in (kind for kind in cells.TYPES if kind in types):
            parsed = cells.parsed(texts, cells.TYPES[kind])
            found = parsed.to_pylist()
            values = (
                [b if a is None else a for a, b in zip(values, found, strict=True)]
                if values
                else found
            )
            texts = pc.if_else(parsed.is_valid(), None, texts)
        values = values or [None] * len(own)
        left = np.flatnonzero(as_numpy(texts.is_valid()))
        for at, text in zip(left.tolist(), texts.take(left).to_pylist(), strict=True):
            inner = json_text.structure(text)
            values[at] = text if inner is None else self._plain(inner, schemas)
        return values

    def _plain(self, value: Any, schemas: Subschemas, kind: pa.DataType | None = None) -> Any:
        """`kind` is given for a value out of a typed column, whose nulls are a table's."""
        if kind and pa.types.is_map(kind) and value is not None:
            return {str(k): self._plain(v, schemas.field(str(k)), kind.item_type) for k, v in value}
        if type(value) is dict:
            inner = ((key, own, schemas.field(key)) for key, own in value.items())
            return {
                key: self._plain(own, field, kind and kind.field(key).type)
                for key, own, field in inner
                if own is not None or self._keeps_inner_null(field, kind)
            }
        if type(value) is list:
            return [self._plain(own, schemas.items, kind and kind.value_type) for own in value]
        if isinstance(value, date | time):
            form = next((spec["format"] for spec in schemas.has(temporal.KEYWORD)), None)
            return value.strftime(form) if form else value.isoformat()
        if type(value) is json_text.Raw:
            return json_text.as_float(value)
        return base64.b64encode(value).decode() if type(value) is bytes else value

    def _keeps_inner_null(self, schemas: Subschemas, kind: pa.DataType | None) -> bool:
        return (kind is None or "null" in schemas.types) and not self.view.nulls_are_absent

    def records(self) -> list[dict[str, Any]]:
        spare = self._plain(json_text.loads(self.form.spare), self.view.schemas)
        records = [dict(spare) for _ in range(len(self.batch))]
        for name in self.keys:
            for record, value, there in zip(
                records, self.values(name), self.present(name), strict=True
            ):
                if there:
                    record[name] = value
        return records


def by_form(batch: pa.RecordBatch, view: View) -> Iterator[tuple[Array, Records]]:
    shapes = batch["_shape"].dictionary_encode()
    stored = {folded(name): name for name in batch.schema.names}
    numbers: dict[Form, int] = {}
    forms = (_form(json_text.loads(text), stored) for text in shapes.dictionary.to_pylist())
    of_row = np.array([numbers.setdefault(form, len(numbers)) for form in forms])[
        as_numpy(shapes.indices)
    ]
    order = np.argsort(of_row, kind="stable")
    for form, rows in zip(
        numbers, np.split(order, np.flatnonzero(np.diff(of_row[order])) + 1), strict=True
    ):
        own = batch if len(numbers) == 1 else batch.take(rows)
        # A job may have added a column, such as `split`, that the records did not come with.
        known = {"_shape", *(column for _, column in form.columns)}
        added = [(n, n) for n in own.schema.names if n not in known and not own[n].null_count]
        yield rows, Records(own, form._replace(columns=(*form.columns, *added)), view)


def _form(shape: dict[str, Any], stored: dict[str, str]) -> Form:
    """A conversation that was converted is seen as the lake stores it."""
    spare, renamed = shape.get("spare", {}), shape.get("columns", {})
    converted = {field for _, field, _ in shape.get("chat", ())}
    keys = [key for key in shape["keys"] if key not in converted and key not in spare]
    if converted:
        keys = [*(chats.COLUMNS if shape["layout"] == "preference" else chats.COLUMNS[:1]), *keys]
    columns = {key: stored.get(folded(renamed.get(key, key))) for key in keys}
    own = tuple((key, column) for key, column in columns.items() if column)
    return Form(own, frozenset(shape.get("json", ())), json_text.dumps(spare), shape.get("from"))
