"""The one schema that all of a run's sources are read into."""

from collections.abc import Iterable
from dataclasses import dataclass

import pyarrow as pa

from lakesieve.records import columns
from lakesieve.records.layouts import folded
from lakesieve.records.turns import MESSAGES

Kind = tuple[str, str]
TYPES = {"null": pa.null(), "bool": pa.bool_(), "int": pa.int64(), "float": pa.float64()}


@dataclass(frozen=True)
class SchemaPlan:
    """Tables state their columns. For JSON they are guessed from the first records, and the plan
    is widened if a later one does not fit, so that the result is that of a full scan."""

    stated: pa.Schema
    kinds: tuple[Kind, ...]
    schema: pa.Schema

    @classmethod
    def of(cls, fields: Iterable[pa.Field], kinds: Iterable[Kind]) -> "SchemaPlan":
        stated = columns.united(_storable(f) for f in fields if f.name not in columns.RESERVED)
        kinds = tuple(dict.fromkeys(kinds))
        own = map(_storable, columns.united([*stated, *_json_fields(kinds, stated)]))
        return cls(stated, kinds, pa.schema([*own, ("_shape", pa.string())]))

    def widened(self, kinds: Iterable[Kind]) -> "SchemaPlan":
        new = sorted(set(kinds) - set(self.kinds))
        return self.of(self.stated, [*self.kinds, *new]) if new else self

    def holds(self, kinds: Iterable[Kind]) -> bool:
        return bool(self.widened(kinds).schema == self.schema)


def _storable(field: pa.Field) -> pa.Field:
    return pa.field(field.name, columns.storable(field.type))


def _json_fields(kinds: Iterable[Kind], stated: pa.Schema) -> list[pa.Field]:
    """A column is text where its values are nested or of mixed kinds, or a table has it as text."""
    seen: dict[str, tuple[str, set[str]]] = {}
    for name, kind in kinds:
        seen.setdefault(folded(name), (name, set()))[1].add(kind)
    texts = {folded(field.name) for field in stated if field.type == pa.string()}
    return [
        pa.field(name, _type(met - {"null"}, key in texts)) for key, (name, met) in seen.items()
    ]


def _type(kinds: set[str], is_text: bool) -> pa.DataType:
    if "messages" in kinds:
        return MESSAGES
    if is_text:
        return pa.string()
    if kinds & {"float", "nan"} and kinds <= {"int", "float", "nan"}:
        return pa.float64()
    return TYPES.get(min(kinds, default="null"), pa.string()) if len(kinds) < 2 else pa.string()
