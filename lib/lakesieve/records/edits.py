"""Changing some rows' fields as the source had them, so that `_shape` stays true of the result."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from lakesieve.kernels.jit import Array
from lakesieve.records import chats, columns, json_text, turns
from lakesieve.records.content import views_of
from lakesieve.records.options import Reading

Fields = dict[str, Any]
# Given the row, its fields and the names of those that hold its content, returns what changed.
Change = Callable[[int, Fields, tuple[str, ...]], Fields]


def edited(batch: pa.RecordBatch, rows: Array, change: Change, options: Reading) -> pa.RecordBatch:
    chosen = batch.take(rows)
    changes: dict[str, dict[int, Any]] = {}
    for view, places in views_of(chosen, options)[0].items():
        content = tuple(filter(None, (columns.find(batch.schema, n) for n in view.layout.fields)))
        for row, stored in zip(rows[places].tolist(), chosen.take(places).to_pylist(), strict=True):
            for name, value in _changed(row, stored, content, change).items():
                changes.setdefault(name, {})[row] = value
    for name, values in changes.items():
        at = batch.schema.get_field_index(name)
        batch = batch.set_column(at, batch.schema.field(at), _replaced(batch[at], values))
    return batch


def _replaced(column: pa.Array, values: dict[int, Any]) -> pa.Array:
    picks = np.arange(len(column))
    picks[list(values)] = np.arange(len(values)) + len(column)
    return pa.concat_arrays([column, turns.as_column([*values.values()], column.type)]).take(picks)


def _changed(row: int, stored: Fields, content: tuple[str, ...], change: Change) -> Fields:
    """The columns that change."""
    shape = json_text.loads(stored.pop("_shape"))
    chat = chats.write_chat(stored, shape) if "chat" in shape else {}
    # Where a column has the name of a field that is stored elsewhere, it is null in this row.
    own = {k: v for k, v in stored.items() if v is not None and not (chat and k in chats.COLUMNS)}
    spare = shape.get("spare", {})
    changed = change(row, own | spare | chat, content or tuple(chat))
    after = {name: value for name, value in changed.items() if name not in spare | chat}
    if len(after) == len(changed):
        return after
    if spare:
        shape["spare"] = {name: changed.get(name, value) for name, value in spare.items()}
    if chat:
        read = chats.read_chat(chat | changed, chats.stored_layout(shape))
        after |= {name: v for name, v in zip(chats.COLUMNS, read, strict=False) if name in stored}
        shape |= read.form
    return after | {"_shape": json_text.dumps(shape)}


def with_prose(value: Any, edit: Callable[[str], str]) -> Any:
    """A field with its prose edited. Tool calls and tool results are not prose."""
    if type(value) is str:
        return edit(value)
    if type(value) is list:
        return [with_prose(member, edit) for member in value]
    if type(value) is not dict:
        return value
    if turns.is_turn(value):
        role = turns.role_of(value)
        is_prose = turns.ROLES.get(role) != "tool" and role not in turns.CALLING_ROLES
        key = turns.key_in(value, turns.CONTENT_KEYS)
    else:
        is_prose, key = value.get("type") in turns.PROSE_PARTS, turns.key_in(value, turns.PART_KEYS)
    return value | {key: with_prose(value[key], edit)} if key and is_prose else value
