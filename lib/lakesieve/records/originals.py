"""Stored rows as the records that they came from."""

from collections.abc import Collection, Iterator
from itertools import chain
from typing import Any

import pyarrow as pa

from lakesieve.errors import InputError
from lakesieve.records import chats, columns, json_text, turns
from lakesieve.records.layouts import folded

Row = dict[str, Any]


class Form:
    """How the rows of one `_shape` become records again."""

    def __init__(self, shape: str, names: Collection[str]) -> None:
        self.shape: dict[str, Any] = json_text.loads(shape)
        self.is_stored_chat = "chat" in self.shape
        self.chat_keys = {key for _, key, _ in self.shape.get("chat", ())}
        spare, renamed = self.shape.get("spare", {}), self.shape.get("columns", {})
        known = {folded(name): name for name in names}
        # Each key that has a column, that column, and whether it holds the value as JSON text.
        self.moves = [
            (key, column, key in self.shape.get("json", ()))
            for key in self.shape["keys"]
            if key not in self.chat_keys and key not in spare
            if (column := known.get(folded(renamed.get(key, key))))
        ]
        own = {*columns.RESERVED, *chats.COLUMNS * self.is_stored_chat}
        own |= {column for _, column, _ in self.moves}
        forms = chats.turn_forms(self.shape) if self.is_stored_chat else []
        # Whether its records differ in nothing but their texts and numbers.
        self.is_uniform = all(own == "text" or own in tuple(turns.STYLES) for own in chain(*forms))
        self.is_uniform &= not (self.shape.keys() & {"json", "chat_columns", "shared"})
        self.other_columns = [name for name in names if name not in own]

    def fields(self, row: Row) -> Row:
        """All but a stored chat."""
        found = {
            # A contract may have given the column a type since.
            key: json_text.loads(row[name]) if is_spelt and type(row[name]) is str else row[name]
            for key, name, is_spelt in self.moves
        }
        return found | self.shape["spare"] if "spare" in self.shape else found

    def record(self, row: Row) -> Row:
        found = self.fields(row)
        if self.is_stored_chat:
            found |= chats.write_chat(row, self.shape)
        return {key: found[key] for key in self.shape["keys"] if key in found}

    def added(self, row: Row) -> Row:
        """What jobs or other writers have put beside the record."""
        return {name: row[name] for name in self.other_columns if row[name] is not None}


def require_free(batch: pa.RecordBatch, name: str, advice: str) -> None:
    """For a column that a job writes. One that an earlier run wrote may be written again."""
    if columns.find(batch.schema, name):
        shapes = map(json_text.loads, batch["_shape"].unique().to_pylist())
        if any(folded(key) == folded(name) for shape in shapes for key in shape["keys"]):
            raise InputError(f"the source has a column {name!r} of its own: {advice}")


def formed(batch: pa.RecordBatch) -> Iterator[tuple[Row, Form]]:
    shapes = batch["_shape"].dictionary_encode()
    forms = [Form(shape, batch.schema.names) for shape in shapes.dictionary.to_pylist()]
    own = batch.drop_columns("_shape")
    has_maps = any("map<" in str(kind) for kind in own.schema.types)
    rows = (
        own.to_pylist(maps_as_pydicts="lossy" if has_maps else None)
        if own.num_columns
        else [{}] * len(batch)
    )
    return zip(rows, map(forms.__getitem__, shapes.indices.to_pylist()), strict=True)
