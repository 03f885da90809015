"""An ODCS property's type and options, as JSON Schema keywords."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from lakesieve.contracts import temporal, validators
from lakesieve.contracts.rules import ContractError, Place, require_keys

PHYSICAL = {
    "string": "string|text|n?(?:var)?char.*",
    "integer": "(?:tiny|small|big)?int(?:eger|[0-9]+)?|long|short",
    "number": "double|float[0-9]*|real|(?:decimal|numeric|number).*",
    "boolean": "bool(?:ean)?",
    "date": "date",
    "timestamp": "(?:timestamp|datetime).*",
    "array": "(?:array|list).*",
    "object": "(?:struct|record|map).*",
}
JSON_TYPES = {"map": "object", "vector": "array"}
PLAIN_OPTIONS = """minLength maxLength pattern multipleOf minItems maxItems uniqueItems
    minProperties maxProperties minimum maximum exclusiveMinimum exclusiveMaximum""".split()
# These describe, or are read with another option.
OTHER_OPTIONS = """format required timezone defaultTimezone dimensions elementType distanceMetric
    embeddingModel embeddingModelVersion normalized""".split()
FLOAT32_MAX = 3.4028234663852886e38


class Check(NamedTuple):
    """With no schema, it cannot be enforced, and `why` says why not."""

    name: str
    schema: dict[str, Any] | None
    why: str | None = None


def kind_of(field: dict[str, Any]) -> str | None:
    physical = field.get("physicalType", "")
    known = (kind for kind, names in PHYSICAL.items() if re.fullmatch(names, physical, re.I))
    kind: str | None = field.get("logicalType") or next(known, None)
    return kind


def time_spec(field: dict[str, Any], place: Place) -> dict[str, Any]:
    options, place = field.get("logicalTypeOptions", {}), (*place, "logicalTypeOptions")
    spec = {
        "kind": kind_of(field),
        "zoned": options.get("timezone"),
        "zone": options.get("defaultTimezone"),
    }
    try:
        spec["format"] = temporal.strptime_format(options.get("format", "")) or None
        ZoneInfo(spec["zone"] or "UTC")
    except (ZoneInfoNotFoundError, ValueError):
        raise ContractError((*place, "defaultTimezone"), "unknown time zone") from None
    except KeyError as error:
        raise ContractError((*place, "format"), f"cannot enforce the letters {error}") from None
    return spec


def checks(field: dict[str, Any], place: Place) -> Iterator[Check]:
    kind, options = kind_of(field), field.get("logicalTypeOptions", {})
    require_keys(options, PLAIN_OPTIONS + OTHER_OPTIONS, (*place, "logicalTypeOptions"))
    if values := [own["value"] for own in field.get("enum", ())]:
        yield Check("enum", {"enum": [*values, None]}, f"is not one of {values}")
    if kind in temporal.ISO:
        yield from _time_checks(field, place)
        unrelated = (
            name for name in PLAIN_OPTIONS if name in options and name not in temporal.BOUNDS
        )
        yield from (Check(name, None, f"a {kind} has no {name}") for name in unrelated)
        return
    if kind:
        yield Check(
            "type", {"type": [JSON_TYPES.get(kind, kind), "null"]}, f"is not of type {kind}"
        )
    elif physical := field.get("physicalType"):
        yield Check("type", None, f"the physical type {physical} needs a logicalType")
    yield from (Check(name, {name: options[name]}) for name in PLAIN_OPTIONS if name in options)
    if size := re.fullmatch(r"n?(?:var)?char2?\((\d+)\)", field.get("physicalType", ""), re.I):
        yield Check("physicalType", {"maxLength": int(size[1])})
    if size := re.fullmatch(
        r"(?:decimal|numeric|number)\((\d\d?), ?(\d\d?)\)", field.get("physicalType", ""), re.I
    ):
        end, step = 10 ** (int(size[1]) - int(size[2])), float(f"1e-{size[2]}")
        digits = {"exclusiveMinimum": -end, "exclusiveMaximum": end, "multipleOf": step}
        yield Check("physicalType", digits, f"does not fit {size[0]}")
    if (form := options.get("format")) and form != "f64":
        schema = _format(kind, form)
        yield Check("format", schema, None if schema else f"unknown format {form}")
    if size := options.get("dimensions"):
        vector = {"minItems": size, "maxItems": size, "items": {"type": "number"}}
        yield Check("dimensions", vector)
    if options.get("normalized"):
        yield Check("normalized", None, "vectors' norms are not measured")


def _format(kind: str | None, form: str) -> dict[str, Any] | None:
    if kind == "integer" and re.fullmatch(r"[iu](?:8|16|32|64|128)", form):
        count = 2 ** int(form[1:])
        least = -count // 2 if form[0] == "i" else 0
        return {"minimum": least, "maximum": least + count - 1}
    if (kind, form) == ("number", "f32"):
        return {"minimum": -FLOAT32_MAX, "maximum": FLOAT32_MAX}
    return {"format": form} if validators.knows_format(form) else None


def _time_checks(field: dict[str, Any], place: Place) -> Iterator[Check]:
    spec, options = time_spec(field, place), field.get("logicalTypeOptions", {})
    zone = {None: "", True: " with a zone", False: " with no zone"}[spec["zoned"]]
    form = options.get("format", "ISO 8601")
    yield Check("type", {temporal.KEYWORD: spec}, f"is not a {spec['kind']}{zone} in {form}")
    for name in (name for name in temporal.BOUNDS if name in options):
        spellings = (spec | {"zoned": None, "format": own} for own in (spec["format"], None))
        bounds = [
            b for s in spellings if (b := temporal.microseconds(options[name], s)) is not None
        ]
        if not bounds:
            raise ContractError((*place, "logicalTypeOptions", name), f"is not a {spec['kind']}")
        why = f"is beyond the {name} of {options[name]}"
        yield Check(name, {temporal.KEYWORD: spec | {name: bounds[0]}}, why)
