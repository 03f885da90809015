"""Records as columns. Values that no one Arrow type holds exactly are stored as JSON text."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, repeat
from typing import Any

import pyarrow as pa

from lakesieve.records import json_text

JSON = pa.json_()
Types = dict[str, pa.DataType]


def batch_of(records: Sequence[dict[str, Any]], known: Mapping[str, pa.DataType]) -> pa.RecordBatch:
    """`known` has the types of a table's own columns."""
    keys = dict.fromkeys(chain.from_iterable(dict.fromkeys(map(tuple, records))))
    return pa.record_batch(
        {key: _column([*map(dict.get, records, repeat(key))], known.get(key)) for key in keys}
    )


def _column(values: list[Any], known: pa.DataType | None) -> pa.Array:
    kinds = {*map(type, values)} - {type(None)}
    if len(kinds) > 1 and kinds != {int, float}:
        return as_json(values)
    try:
        array = pa.array(values, known)
    except (pa.ArrowException, OverflowError, TypeError):
        return as_json(values)
    is_changed = _invents_keys(array) or ("double" in str(array.type) and _has_truth(values))
    return as_json(values) if is_changed and not known else array


def _has_truth(value: Any) -> bool:
    """Beside a float, Arrow would take it for 1.0."""
    members = value.values() if type(value) is dict else value if type(value) is list else ()
    return type(value) is bool or any(map(_has_truth, members))


def _invents_keys(array: pa.Array) -> bool:
    """Arrow gives an object a null for each key that only other objects have."""
    if pa.types.is_list(array.type):
        return _invents_keys(array.flatten())
    if not pa.types.is_struct(array.type):
        return False
    children = array.flatten()
    return not children or any(
        c.null_count > array.null_count or _invents_keys(c) for c in children
    )


def as_json(values: Iterable[Any]) -> pa.Array:
    texts = [None if value is None else json_text.line(value) for value in values]
    return pa.array(texts, pa.string()).cast(JSON)


def merged(every: Iterable[Types]) -> Types:
    types: Types = {}
    for name, kind in chain.from_iterable(own.items() for own in every):
        types[name] = _common(types.get(name, kind), kind)
    return types


def _common(one: pa.DataType, other: pa.DataType) -> pa.DataType:
    if one == other or pa.null() in (one, other):
        return other if one == pa.null() else one
    if {one, other} == {pa.int64(), pa.float64()}:
        return pa.float64()
    if pa.types.is_list(one) and pa.types.is_list(other):
        member = _common(one.value_type, other.value_type)
        return JSON if member == JSON else pa.list_(member)
    if pa.types.is_struct(one) and pa.types.is_struct(other) and {*one.names} == {*other.names}:
        members = {own.name: _common(own.type, other[own.name].type) for own in one}
        return JSON if JSON in members.values() else pa.struct(members)
    return JSON


def conformed(batch: pa.RecordBatch, types: Types) -> pa.RecordBatch:
    def column(name: str, kind: pa.DataType) -> pa.Array:
        if name not in batch.schema.names or batch[name].type == pa.null():
            return pa.nulls(len(batch), kind)
        own = batch[name]
        return as_json(own.to_pylist()) if kind == JSON != own.type else own.cast(kind)

    return pa.record_batch({name: column(name, kind) for name, kind in types.items()})
