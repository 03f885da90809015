"""What rows have in common, as an ODCS contract that they pass."""

import math
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from lakesieve.contracts import temporal
from lakesieve.contracts.subschemas import KINDS, NOTHING
from lakesieve.contracts.values import Records, View, by_form
from lakesieve.kernels.patterns import matching
from lakesieve.records import cells
from lakesieve.records.layouts import folded

# Text is a list of values when it has so few, each short and on average this common.
MOST_VALUES, LONGEST_VALUE, ROWS_A_VALUE = 20, 40, 10
# An object with more keys than this is a map, and the keys are data.
MOST_FIELDS = 100
VIEW = View(NOTHING, True, {}, frozenset())


@dataclass
class Seen:
    """The values of one field. Two of these merge into what both saw."""

    name: str = ""
    count: int = 0
    # Each set is the types that some value could be.
    kinds: set[frozenset[str]] = field(default_factory=set)
    least: float = math.inf
    values: set[str] | None = field(default_factory=set)
    fields: dict[str, "Seen"] | None = field(default_factory=dict)
    items: "Seen | None" = None

    def merge(self, other: "Seen") -> "Seen":
        self.count, self.kinds = self.count + other.count, self.kinds | other.kinds
        self.least = min(self.least, other.least)
        both = None if self.values is None or other.values is None else self.values | other.values
        self.values = both if both is not None and len(both) <= MOST_VALUES else None
        if self.fields is None or other.fields is None:
            self.fields = None
        else:
            for key, own in other.fields.items():
                self.fields.setdefault(key, Seen(own.name)).merge(own)
        if other.items:
            self.items = (self.items or Seen()).merge(other.items)
        return self


def seen_in(batch: pa.RecordBatch) -> Seen:
    whole = Seen(count=len(batch))
    for _, records in by_form(batch, VIEW):
        fields = {folded(name): _of_field(records, name) for name in records.keys}
        whole.merge(Seen(fields=fields))
    return whole


def _of_field(records: Records, name: str) -> Seen:
    column = records.column(name).drop_null()
    if records.form.origin == "csv" and column.type == pa.string():
        seen = _of_values(name, column.to_pylist())
        # 007 is a code.
        numeric = {} if matching(column, r"^\s*0\d").any() else cells.TYPES
        spelt = {kind for kind, own in numeric.items() if not cells.parsed(column, own).null_count}
        seen.kinds = {kinds | spelt for kinds in seen.kinds}
        if "number" in spelt:
            seen.least = _least(cells.parsed(column, pa.float64()).to_pylist())
        return seen
    return _of_values(name, [value for value in records.values(name) if value is not None])


def _of_values(name: str, values: list[Any]) -> Seen:
    by_kind: dict[str, list[Any]] = {}
    for value in values:
        by_kind.setdefault(KINDS.get(type(value), "number"), []).append(value)
    seen, texts = Seen(name, len(values)), set(by_kind.get("string", ()))
    for kind in by_kind.keys() - {"null"}:
        also = _times(texts) if kind == "string" else {"number"} if kind == "integer" else set()
        seen.kinds.add(frozenset({kind, *also}))
    seen.least = _least(by_kind.get("integer", []) + by_kind.get("number", []))
    seen.values = (
        texts if len(texts) <= MOST_VALUES and all(len(t) <= LONGEST_VALUE for t in texts) else None
    )
    if "array" in by_kind:
        seen.items = _of_values("", [item for own in by_kind["array"] for item in own])
    keys = dict.fromkeys(key for own in by_kind.get("object", ()) for key in own)
    seen.fields = None
    if len(keys) <= MOST_FIELDS:
        seen.fields = {
            k: _of_values(k, [own[k] for own in by_kind["object"] if k in own]) for k in keys
        }
    return seen


def _least(numbers: list[Any]) -> float:
    """NaN is in no range."""
    return -math.inf if any(own != own for own in numbers) else min(numbers, default=math.inf)


def _times(texts: set[str]) -> set[str]:
    return {
        kind
        for kind in ("date", "timestamp")
        if all(
            "-" in text and temporal.microseconds(text, {"kind": kind}) is not None
            for text in texts
        )
    }


def contract_of(name: str, seen: Seen) -> dict[str, Any]:
    table = {"name": name, "properties": _properties(seen)}
    table["quality"] = [{"metric": "rowCount", "mustBeGreaterThan": 0}]
    heading = {"apiVersion": "v3.1.0", "kind": "DataContract", "id": name, "version": "1.0.0"}
    return heading | {"status": "draft", "schema": [table]}


def _properties(parent: Seen) -> list[Any]:
    return [
        {
            "name": own.name,
            **_described(own),
            **({"required": True} if own.count == parent.count else {}),
        }
        for own in (parent.fields or {}).values()
    ]


def _described(seen: Seen) -> dict[str, Any]:
    """A field of mixed types gets none."""
    common = frozenset.intersection(*seen.kinds) if seen.kinds else frozenset()
    order = ("integer", "number", "boolean", "date", "timestamp", "string", "array", "object")
    kind = next((kind for kind in order if kind in common), None)
    own: dict[str, Any] = {"logicalType": kind} if kind else {}
    if kind in ("integer", "number") and seen.least >= 0:
        own["logicalTypeOptions"] = {"minimum": 0}
    if kind == "string" and seen.values and seen.count >= ROWS_A_VALUE * len(seen.values):
        valid = {"validValues": sorted(seen.values)}
        own["quality"] = [{"metric": "invalidValues", "arguments": valid, "mustBe": 0}]
    if kind == "array" and seen.items and (items := _described(seen.items)):
        own["items"] = items
    if kind == "object" and seen.fields:
        own["properties"] = _properties(seen)
    return own
