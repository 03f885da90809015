"""The names and types of columns, as Delta and both engines can hold them."""

from collections.abc import Iterable

import pyarrow as pa

from lakesieve.errors import InputError
from lakesieve.records.layouts import folded
from lakesieve.records.problems import MAX_COLUMNS

RESERVED = ("_id", "_source", "_shape")
WIDER = {
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20, 0),
    pa.float16(): pa.float32(),
    pa.date64(): pa.date32(),
    **dict.fromkeys([pa.null(), pa.large_string(), pa.string_view()], pa.string()),
    **dict.fromkeys([pa.large_binary(), pa.binary_view()], pa.binary()),
}


def column_name(field: str, taken: Iterable[str] = RESERVED) -> str:
    """A field's name as a column: `_id` from MongoDB, say, becomes `source_id`."""
    return f"source_{folded(field).lstrip('_')}" if folded(field) in taken else field or "unnamed"


def distinct_names(fields: Iterable[str]) -> list[str]:
    names: dict[str, str] = {}
    for number, field in enumerate(fields, 1):
        name = column_name(field) if field.strip() else f"column_{number}"
        while folded(name) in names:
            name = f"{name}_{number}"
        names[folded(name)] = name
    return list(names.values())


def find(schema: pa.Schema, name: str) -> str | None:
    wanted = folded(column_name(name))
    return next((known for known in schema.names if folded(known) == wanted), None)


def require(schema: pa.Schema, names: Iterable[str]) -> None:
    for name in names:
        if not find(schema, name):
            found = ", ".join(known for known in schema.names if known not in RESERVED)
            raise InputError(f"there is no column {name!r}; columns found: {found}")


def storable(kind: pa.DataType) -> pa.DataType:
    """The nearest type that Delta has. Every value of the original fits it, or casting fails."""
    types = pa.types
    if isinstance(kind, pa.BaseExtensionType):
        return storable(kind.storage_type)
    if types.is_dictionary(kind):
        return storable(kind.value_type)
    if types.is_map(kind):
        return pa.map_(storable(kind.key_type), storable(kind.item_type))
    if types.is_struct(kind):
        return pa.struct([(field.name, storable(field.type)) for field in kind])
    if types.is_nested(kind):
        return pa.list_(storable(kind.value_type))
    if types.is_timestamp(kind):
        return pa.timestamp("us", "UTC" if kind.tz else None)
    if types.is_decimal(kind) and kind.precision <= 38:
        return pa.decimal128(kind.precision, kind.scale)
    if types.is_time(kind) or types.is_decimal(kind):
        return pa.string()
    if types.is_duration(kind):
        return pa.int64()
    return pa.binary() if types.is_fixed_size_binary(kind) else WIDER.get(kind, kind)


def united(fields: Iterable[pa.Field]) -> pa.Schema:
    """One column for each name, in a type that holds every source's values."""
    columns: dict[str, pa.Field] = {}
    for field in fields:
        known = columns.setdefault(folded(field.name), field)
        pair = [pa.schema([(known.name, known.type)]), pa.schema([(known.name, field.type)])]
        try:
            both = pa.unify_schemas(pair, promote_options="permissive")
        except (pa.ArrowTypeError, pa.ArrowInvalid):
            raise InputError(
                f"column {field.name!r} is {known.type} in one source and {field.type} in another"
            ) from None
        columns[folded(field.name)] = both.field(0)
        if len(columns) > MAX_COLUMNS:
            raise InputError(f"the sources have over {MAX_COLUMNS} top-level fields")
    return pa.schema(columns.values())


def conformed(columns: dict[str, pa.Array], rows: int, schema: pa.Schema) -> pa.RecordBatch:
    """The columns in the schema's order and types, with nulls for those that are missing."""
    by_name = {folded(name): column for name, column in columns.items()}
    arrays = []
    for field in schema:
        column = by_name.get(folded(field.name))
        try:
            arrays.append(pa.nulls(rows, field.type) if column is None else column.cast(field.type))
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise InputError(
                f"column {field.name!r} cannot be stored in Delta without loss: {error}"
            ) from None
    return pa.RecordBatch.from_arrays(arrays, schema=schema)


def as_text(batch: pa.RecordBatch, name: str) -> pa.Array:
    try:
        return batch[name].cast(pa.string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        raise InputError(f"column {name!r} holds {batch[name].type}, not text") from None
