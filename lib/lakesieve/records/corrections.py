"""New values for some of a row's fields, as a reviewer typed them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from lakesieve.records import cells, columns
from lakesieve.records.edits import Fields, edited
from lakesieve.records.options import Reading


def fields_of(row: pa.RecordBatch, options: Reading) -> tuple[Fields, tuple[str, ...]]:
    """Of one row, as the source had them, and the names of those that hold its content."""
    found = []

    def note(_: int, fields: Fields, content: tuple[str, ...]) -> Fields:
        found.append((fields, content))
        return {}

    edited(row, np.zeros(1, np.int64), note, options)
    return found[0]


def typed(changes: Mapping[str, Any], fields: Fields, schema: pa.Schema) -> Fields:
    """The changes that make a difference, in their columns' types. Raises `ValueError` if one
    does not fit."""
    found: Fields = {}
    for given, value in changes.items():
        name = given if given in fields else columns.find(schema, given)
        if name is None:
            raise ValueError(f"the row has no field {given!r}")
        kind = schema.field(name).type if name in schema.names else pa.string()
        if type(value) is str and kind != pa.string() and not pa.types.is_nested(kind):
            value = _parsed(value, kind, name)
        found |= {name: value} if value != fields.get(name) else {}
    return found


def fitting(
    changes: Mapping[str, Any],
    known: Mapping[str, Sequence[Any]],
    fields: Fields,
    content: Sequence[str],
    schema: pa.Schema,
) -> tuple[Fields, list[str]]:
    """The `typed` changes, and the fields that the source has since given a value that is not
    `known`. A change to the content shows in the row's hash, but one to another field only here."""
    found, misfits = {}, []
    for name, value in changes.items():
        try:
            is_new = (
                content
                and name not in content
                and all(typed({name: own}, fields, schema) for own in known[name])
            )
            found.update({} if is_new else typed({name: value}, fields, schema))
        except ValueError:
            is_new = True
        misfits += [name] * bool(is_new)
    return found, misfits


def _parsed(text: str, kind: pa.DataType, name: str) -> Any:
    try:
        value = cells.parsed(pa.array([text or None], pa.string()), kind)[0].as_py()
    except pa.ArrowException:
        value = None
    if text and value is None:
        raise ValueError(f"{name} holds {kind} values, and {text[:40]!r} is not one")
    return value


def corrected(row: pa.RecordBatch, changes: Mapping[str, Any], options: Reading) -> pa.RecordBatch:
    def change(_: int, fields: Fields, __: tuple[str, ...]) -> Fields:
        return typed(changes, fields, row.schema)

    return edited(row, np.zeros(1, np.int64), change, options) if changes else row
