"""The rules that each row breaks.

One validator gives every finding, record by record. Where a schema only speaks of single fields,
whole columns are validated first, so that only the rows that break something become records.
"""

import math
import operator
from collections.abc import Iterator, Set
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakesieve.contracts import temporal, validators
from lakesieve.contracts.json_schema import NOTES
from lakesieve.contracts.rules import Contract, Place
from lakesieve.contracts.subschemas import Subschemas
from lakesieve.contracts.values import Records, View, by_form
from lakesieve.kernels.buffers import as_numpy
from lakesieve.kernels.jit import Array
from lakesieve.kernels.patterns import leaves, matching
from lakesieve.records import json_text
from lakesieve.records.layouts import folded

BY_COLUMN = {*NOTES, "version", "$defs", "definitions", "type", "properties", "required"}
# With only these, a column of numbers passes if its least and its greatest do.
BY_ENDS = {*NOTES, "allOf", "type", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
# The validator takes NaN for null. These stand in for it: no whole number, and beyond any bound.
BEYOND = Decimal(f"1{'0' * 310}.5")
QUOTED_CHARACTERS = 80


class Breach(NamedTuple):
    row: int
    rule: str
    detail: str


@dataclass
class Checker:
    contract: Contract

    def __reduce__(self) -> tuple[Any, ...]:
        """Validators cannot be sent to a worker, which builds its own."""
        return Checker, (self.contract,)

    @cached_property
    def view(self) -> View:
        schemas = Subschemas(self.contract.schema, [self.contract.schema])
        keyed = (path[0] for key in self.contract.keys for path in key.fields)
        names = {folded(name): name for name in (*keyed, *schemas.fields)} | self.contract.aliases
        allowing = [name for name, field in schemas.fields.items() if _allows_empty(field)]
        return View(schemas, self.contract.nulls_are_absent, names, frozenset(allowing))

    @cached_property
    def _validator(self) -> Any:
        return validators.of_records(self.contract.schema)

    @cached_property
    def _columns(self) -> dict[str, Any] | None:
        """A validator for each field, unless the schema relates fields to each other."""
        schema = self.contract.schema
        if type(schema) is not dict or schema.get("type", "object") != "object":
            return None
        others = {
            key: own for key, own in schema.items() if key not in BY_COLUMN and key[:2] != "x-"
        }
        if type(others.pop("additionalProperties", True)) is not bool:
            return None
        if (
            any(type(own) is not dict or [*own] != ["required"] for own in others.pop("allOf", ()))
            or others
        ):
            return None
        return {name: validators.of_column(schema, name) for name in schema.get("properties", ())}

    def breaches(self, batch: pa.RecordBatch) -> Iterator[Breach]:
        for rows, records in by_form(batch, self.view) if self.contract.schema is not True else ():
            found = self._in_form(records, None)
            # `Age` is not `age` to JSON Schema, but Delta stores the two in one column.
            relaxed = replace(records, any_case=True)
            if renamed := relaxed.keys.keys() - records.keys.keys():
                found = self._in_form(relaxed, renamed) | found
            yield from (Breach(rows[at].item(), rule, why) for (at, rule), why in found.items())

    def _in_form(self, records: Records, only: Set[str] | None) -> dict[tuple[int, str], str]:
        suspects = np.flatnonzero(self._suspects(records))
        return {
            (at, rule): detail
            for at, record in zip(suspects.tolist(), records.take(suspects).records(), strict=True)
            for rule, detail in self._broken(record, only).items()
        }

    def _suspects(self, records: Records) -> Array:
        suspect, schema = np.zeros(len(records.batch), bool), self.contract.schema
        if self._columns is None or records.form.spare != "{}":
            return ~suspect
        for name in (name for names in self.view.schemas.has("required") for name in names):
            suspect |= ~records.present(name)
        for name in records.keys:
            if name in self._columns:
                suspect |= self._failing(records, name, self._columns[name]) & records.present(name)
            elif schema.get("additionalProperties") is False:
                suspect |= records.present(name)
        return suspect

    def _failing(self, records: Records, name: str, validator: Any) -> Array:
        column, schemas = records.column(name), self.view.schemas.field(name)
        keywords = {key for own in schemas.possible for key in own if key != "x-key"}
        if keywords == {"allOf", temporal.KEYWORD} and not records.is_nested(name):
            return temporal.doubtful(column, schemas.has(temporal.KEYWORD))
        failing = np.zeros(len(column), bool)
        if pa.types.is_floating(column.type):
            failing |= ~as_numpy(pc.is_finite(column).fill_null(True))
        is_whole, is_any = pa.types.is_integer(column.type), "integer" not in schemas.types
        if (is_whole or (is_any and pa.types.is_floating(column.type))) and keywords <= BY_ENDS:
            ends = [*pc.min_max(column).as_py().values(), *[None] * bool(column.null_count)]
            if validator.is_valid(ends) and (is_whole or not failing.any()):
                return failing
        values = records.values(name)
        if (
            records.is_nested(name)
            or pa.types.is_nested(column.type)
            or records.form.origin == "csv"
        ):
            failing |= _not_finite(values, column)
        failing[[error.instance_path[0] for error in validator.iter_errors(values)]] = True
        return failing

    def _broken(self, record: dict[str, Any], only: Set[str] | None) -> dict[str, str]:
        """By rule, the first place where the record breaks it, in `only` these fields if given."""
        high = _finite(record, BEYOND)
        broken: dict[str, str] = {}
        for own in [record] if high is record else [high, _finite(record, BEYOND.copy_negate())]:
            for error in self._validator.iter_errors(own):
                missing = (
                    error.kind.as_dict()["property"] if error.kind.name == "required" else None
                )
                rule = self._rule_at((*error.schema_path, *([] if missing is None else [missing])))
                if rule not in broken and (only is None or only & {*error.instance_path[:1]}):
                    broken[rule] = self._detail(record, error, missing, rule)
        return broken

    def _rule_at(self, place: Place) -> str:
        places = self.contract.rule_at
        return next(
            places[place[:end]] for end in range(len(place), -1, -1) if place[:end] in places
        )

    def _detail(self, record: Any, error: Any, missing: str | None, rule: str) -> str:
        steps = [*error.instance_path, *[missing] * (missing is not None)]
        field = "".join(f"[{s}]" if type(s) is int else f".{s}" for s in steps).removeprefix(".")
        if missing is not None:
            return f"{field}: it is missing"
        for step in error.instance_path:
            record = record[step if type(record) is list else str(step)]
        value = "it" if type(record) in (dict, list) else _quoted(record)
        why = self.contract.rules[rule].why
        why = "is in no range" if record != record and "imum" in error.kind.name else why
        message = f"it {why}" if why else error.message
        return (
            f"{field or 'the record'}: {value + message[2:] if message[:3] == 'it ' else message}"
        )


def _quoted(value: Any) -> str:
    if type(value) is str and len(value) > QUOTED_CHARACTERS:
        value = f"{value[:QUOTED_CHARACTERS]}…"
    return str(value) if type(value) in (float, Decimal) else json_text.dumps(value)


def _allows_empty(field: Subschemas) -> bool:
    """An empty CSV cell is text where a pattern or a list of values says that it may be."""
    patterns = [
        validators.of_records({"pattern": own}).is_valid("") for own in field.has("pattern")
    ]
    return not field.has("x-key") and ("" in field.listed or (bool(patterns) and all(patterns)))


def _not_finite(values: list[Any], column: pa.Array) -> Array:
    """Which of the values hold NaN or an infinity at any depth."""
    found = np.zeros(len(column), bool)
    for own, owners in leaves(column, np.arange(len(column))):
        if pa.types.is_floating(own.type):
            found[owners[~as_numpy(pc.is_finite(own).fill_null(True))]] = True
        elif own.type == pa.string() and not pa.types.is_nested(column.type):
            for at in np.flatnonzero(matching(own, r"(?i)nan|inf|e\+?\d{3}")).tolist():
                found[at] = _finite(values[at], BEYOND) is not values[at]
    return found


def _finite(value: Any, for_nan: Decimal) -> Any:
    """The same object, if it holds no NaN and no infinity."""
    if type(value) is float and not math.isfinite(value):
        return for_nan if math.isnan(value) else BEYOND.copy_sign(Decimal(value))
    if type(value) not in (dict, list):
        return value
    members = list(value.values()) if type(value) is dict else value
    made = [_finite(member, for_nan) for member in members]
    if all(map(operator.is_, made, members)):
        return value
    return dict(zip(value, made, strict=True)) if type(value) is dict else made
