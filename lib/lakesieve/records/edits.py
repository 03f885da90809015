"""Changing the prose of some rows, while tool JSON and every other field stay as they are."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from lakesieve.kernels.jit import Array
from lakesieve.records import chats, columns, json_text, turns
from lakesieve.records.content import fields_of, views_of
from lakesieve.records.options import Reading

# Given the row, the field's name and a text, returns the text to store.
Edit = Callable[[int, str, str], str]


def edited(batch: pa.RecordBatch, rows: Array, edit: Edit, options: Reading) -> pa.RecordBatch:
    chosen = batch.take(rows)
    changes: dict[str, dict[int, Any]] = {}
    for view, places in views_of(chosen, options)[0].items():
        own = chosen.take(places)
        if view.stored:
            names = [name for name in (*chats.COLUMNS, "_shape") if name in own.schema.names]
            before, change = own.select(names).to_pylist(), _edit_stored
        else:
            before, change = fields_of(own, view.layout), _edit_fields
        for row, fields in zip(rows[places].tolist(), before, strict=True):
            for name, value in change(fields, row, edit).items():
                changes.setdefault(name, {})[row] = value
    for name, values in changes.items():
        at = batch.schema.get_field_index(
            name if name == "_shape" else columns.find(batch.schema, name)
        )
        batch = batch.set_column(at, batch.schema.field(at), _replaced(batch[at], values))
    return batch


def _replaced(column: pa.Array, values: dict[int, Any]) -> pa.Array:
    picks = np.arange(len(column))
    picks[list(values)] = np.arange(len(values)) + len(column)
    return pa.concat_arrays([column, pa.array(values.values(), column.type)]).take(picks)


def _edit_fields(fields: dict[str, Any], row: int, edit: Edit) -> dict[str, Any]:
    """The fields that changed."""
    after = {name: _prose(value, row, name, edit) for name, value in fields.items()}
    return {name: value for name, value in after.items() if value != fields[name]}


def _edit_stored(fields: dict[str, Any], row: int, edit: Edit) -> dict[str, Any]:
    """Edit the record as it came and store it again, so that `_shape` stays true of it."""
    shape = json_text.loads(fields["_shape"])
    record = chats.write_chat(fields, shape)
    changed = _edit_fields(record, row, edit)
    if not changed:
        return {}
    chat = chats.read_chat(record | changed, chats.stored_layout(shape))
    lists = {
        name: value for name, value in zip(chats.COLUMNS, chat, strict=False) if name in fields
    }
    return lists | {"_shape": json_text.dumps(shape | chat.form)}


def _prose(value: Any, row: int, name: str, edit: Edit) -> Any:
    if type(value) is str:
        return edit(row, name, value)
    if type(value) is list:
        return [_prose(member, row, name, edit) for member in value]
    if type(value) is not dict:
        return value
    if turns.is_turn(value):
        role = turns.role_of(value)
        is_prose = turns.ROLES.get(role) != "tool" and role not in turns.CALLING_ROLES
        key = turns.key_in(value, turns.CONTENT_KEYS)
    else:
        is_prose, key = value.get("type") in turns.PROSE_PARTS, turns.key_in(value, turns.PART_KEYS)
    return value | {key: _prose(value[key], row, name, edit)} if key and is_prose else value
