"""JSON records to rows and back.

Scalars become typed columns and anything nested stays JSON text, so no row gains a key.
"""

from dataclasses import dataclass, replace
from itertools import filterfalse, repeat
from operator import itemgetter
from typing import Any

import pyarrow as pa
import xxhash

from lakesieve.records import chats, columns, json_text, layouts, turns
from lakesieve.records.chunks import Chunk, shape_of
from lakesieve.records.layouts import Layout, folded
from lakesieve.records.options import Reading
from lakesieve.records.originals import Form
from lakesieve.records.problems import MAX_COLUMNS, MAX_NESTING, UnreadableError
from lakesieve.records.runs import Records

KINDS = {type(None): "null", bool: "bool", int: "int", float: "float", str: "text"}


@dataclass
class _Plan:
    """What to do with each record that has these keys and kinds of value."""

    layout: Layout
    shape: dict[str, Any]
    shape_text: str
    # (key, column, whether the value is stored as JSON text)
    moves: list[tuple[str, str, bool]]
    # Keys that differ only in case from an earlier one have no column and go into `_shape`.
    spare: list[str]
    nested: bool
    as_it_is: bool


class RowMaker:
    """Turns parsed records into chunks of one schema, and notes every kind of value it meets."""

    def __init__(self, schema: pa.Schema, options: Reading) -> None:
        self.schema, self.options = schema, options
        self.known = {folded(field.name): field for field in schema}
        self.plans: dict[tuple[Any, ...], _Plan] = {}
        self.kinds: dict[tuple[str, str], None] = {}

    def chunk(self, records: Records) -> Chunk:
        self.plans, self.kinds = {}, {}
        if (shape := self.shared_shape(records)) and (hashes := _hashes(records.values)):
            rows, shapes = records.values, [shape] * len(hashes)
        else:
            records = records.parsed(self.hashed_row, records.values, records.raws)
            rows, shapes, hashes = ([made[at] for made in records.values] for at in range(3))
        arrays = [self.column(field, rows) for field in list(self.schema)[:-1]]
        batch = pa.record_batch([*arrays, pa.array(shapes, pa.string())], schema=self.schema)
        ids = pa.array(hashes, pa.string())
        return Chunk(batch, records.numbers, ids, records.rejected, set(self.kinds))

    def shared_shape(self, records: Records) -> str | None:
        """Flat records that are all alike are rows already, and need no work one by one."""
        values = records.values
        if set(map(type, values)) != {dict} or len(set(map(tuple, values))) > 1:
            return None
        if any(len(set(map(type, map(itemgetter(key), values)))) > 1 for key in values[0]):
            return None
        try:
            row, shape = self.row(values[0], records.raws[0])
        except (UnreadableError, UnicodeEncodeError):
            return None
        return shape if row is values[0] else None

    def hashed_row(self, record: Any, raw: bytes) -> tuple[dict[str, Any], str, str]:
        try:
            return *self.row(record, raw), xxhash.xxh3_128_hexdigest(json_text.canonical(record))
        except UnicodeEncodeError:
            raise UnreadableError("bad_bytes", "a \\u escape is half of a character") from None

    def row(self, record: Any, raw: bytes) -> tuple[dict[str, Any], str]:
        if type(record) is not dict:
            raise UnreadableError("not_an_object", "a record must be a JSON object")
        signature = (*record, *map(type, record.values()))
        plan = self.plans.get(signature) or self.plan(signature, record, False)
        if plan.as_it_is:
            return record, plan.shape_text
        if plan.nested and raw.count(b"{") + raw.count(b"[") > MAX_NESTING:
            json_text.check_nesting(record)
        if (
            plan.layout.name == "preference"
            and plan.layout.chat
            and chats.holds_prompt(record, plan.layout)
        ):
            whole = (*signature, True)
            plan = self.plans.get(whole) or self.plan(whole, record, True)
        row = {
            name: json_text.dumps(record[key]) if as_json else record[key]
            for key, name, as_json in plan.moves
        }
        shape = plan.shape
        if plan.layout.chat:
            row["messages"], row["chosen"], row["rejected"], form = chats.read_chat(
                record, plan.layout
            )
            shape = shape | form
        if plan.spare:
            shape = shape | {"spare": {key: record[key] for key in plan.spare}}
        return row, plan.shape_text if shape is plan.shape else json_text.dumps(shape)

    def plan(self, signature: tuple[Any, ...], record: dict[str, Any], whole: bool) -> _Plan:
        if len(record) > MAX_COLUMNS:
            raise UnreadableError("too_large", f"over {MAX_COLUMNS} top-level fields")
        json_text.dumps(list(record))  # A key that is not valid text must not name a column.
        recognised = _layout(record, self.options, whole)
        layout = replace(recognised, chat=()) if self.options.as_is else recognised
        names = self.names(record, layout)
        moves, spare = [], []
        for key, name in zip(record, names, strict=True):
            if name:
                moves.append((key, *self.destination(name, record[key])))
            elif not (layout.chat and key in layout.fields):
                spare.append(key)
        if layout.chat:
            stored = chats.COLUMNS if layout.name == "preference" else chats.COLUMNS[:1]
            self.kinds = {**dict.fromkeys((name, "messages") for name in stored), **self.kinds}
        shape = shape_of(layout, list(record), names, "json")
        if recognised.chat and not layout.chat:
            shape["chat_columns"] = recognised.chat
        if as_json := [key for key, _, is_json in moves if is_json]:
            shape["json"] = as_json
        nested = any(type(value) in (dict, list) for value in record.values())
        as_it_is = moves == [(key, key, False) for key in record] and not nested
        plan = _Plan(layout, shape, json_text.dumps(shape), moves, spare, nested, as_it_is)
        self.plans[signature] = plan
        return plan

    def names(self, record: dict[str, Any], layout: Layout) -> list[str | None]:
        is_plain = self.options.text or self.options.as_is
        taken = columns.RESERVED if is_plain else (*columns.RESERVED, *chats.COLUMNS)
        names: list[str | None] = []
        used = set()
        for key in record:
            name = columns.column_name(key, taken)
            has_column = folded(name) not in used and not (layout.chat and key in layout.fields)
            names.append(name if has_column else None)
            used.add(folded(name) if has_column else None)
        return names

    def destination(self, name: str, value: Any) -> tuple[str, bool]:
        kind = "nan" if type(value) is json_text.Raw else KINDS.get(type(value), "json")
        self.kinds[name, kind] = None
        field = self.known.get(folded(name))
        if field is None:
            return name, False
        return field.name, field.type == pa.string() and kind not in ("null", "text")

    def column(self, field: pa.Field, rows: list[dict[str, Any]]) -> pa.Array:
        name = field.name
        values = list(map(dict.get, rows, repeat(name)))
        if (name, "nan") in self.kinds:
            values = [json_text.as_float(v) if type(v) is json_text.Raw else v for v in values]
        try:
            return turns.as_column(values, field.type)
        except (pa.ArrowException, OverflowError, TypeError):
            # The schema is too narrow, so the sources are read again. Only the size of a number
            # is not yet noted among the kinds.
            if any(type(value) is int and abs(value) > 2**53 for value in values):
                self.kinds[name, "json"] = None
            self.kinds[name, "null"] = None
            return pa.nulls(len(rows), field.type)


def _hashes(records: list[Any]) -> list[str]:
    try:
        return list(map(xxhash.xxh3_128_hexdigest, map(json_text.canonical, records)))
    except UnicodeEncodeError:
        return []


def _layout(record: dict[str, Any], options: Reading, whole: bool) -> Layout:
    """A field that is null does not decide the layout, as it would not if it were absent."""
    absent = (type(None), json_text.Raw)
    filled = (
        key
        for key, value in record.items()
        if type(value) not in absent
        and (type(value) is list or options.text or not layouts.needs_list(key))
    )
    try:
        return layouts.recognise(filled, options, whole)
    except layouts.LayoutError:
        if layouts.recognise(filterfalse(layouts.needs_list, record), options, whole).chat:
            raise UnreadableError("no_answer", "the prompt or the answer is null") from None
        raise UnreadableError("no_text", "the text is null") from None


def original(row: dict[str, Any]) -> dict[str, Any]:
    """A row of a lake as the record that it came from, with any edits that were made to it."""
    return _with_floats(Form(row["_shape"], row).record(row))  # type: ignore[no-any-return]


def _with_floats(value: Any) -> Any:
    if type(value) is dict:
        return {key: _with_floats(member) for key, member in value.items()}
    if type(value) is list:
        return [_with_floats(member) for member in value]
    return json_text.as_float(value) if type(value) is json_text.Raw else value
