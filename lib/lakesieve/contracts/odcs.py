"""An Open Data Contract Standard document as a contract."""

from pathlib import Path
from typing import Any

import jsonschema_rs

from lakesieve.contracts import odcs_quality, odcs_standard, odcs_types, validators
from lakesieve.contracts.odcs_scope import Scope
from lakesieve.contracts.rules import Contract, ContractError, Freshness
from lakesieve.records.layouts import folded

HOUR = 3600
UNITS = {
    **dict.fromkeys(["s", "sec", "second", "seconds"], 1),
    **dict.fromkeys(["min", "minute", "minutes"], 60),
    **dict.fromkeys(["h", "hr", "hour", "hours"], HOUR),
    **dict.fromkeys(["d", "day", "days"], 24 * HOUR),
    **dict.fromkeys(["w", "week", "weeks"], 7 * 24 * HOUR),
    **dict.fromkeys(["y", "yr", "year", "years"], 365 * 24 * HOUR),
}
FRESHNESS = ("latency", "ly", "freshness")
# Promises about a service, which no row can break.
SERVICE_LEVELS = """availability av throughput th errorrate er generalavailability ga endofsupport
    es endoflife el retention re frequency fy frequencyofupdate timeofavailability timetodetect td
    timetonotify tn timetorepair tr""".split()


def table_names(document: dict[str, Any]) -> list[str]:
    return [own["name"] for own in document.get("schema", ())]


def prepare(document: dict[str, Any]) -> None:
    if not str(document.get("apiVersion")).startswith("v3"):
        raise ContractError(["apiVersion"], "only version 3 of the standard is supported")
    # YAML reads `version: 2` as a number.
    document |= {key: str(document[key]) for key in ("version", "id") if key in document}
    odcs_standard.modernise(document.get("schema"))
    odcs_standard.require_valid(document)


def contract_of(document: dict[str, Any], table: str | None, folder: Path) -> Contract:
    """Of the object in the `schema` that has this name, if there are any."""
    contract = Contract("ODCS", document["id"], document["version"], nulls_are_absent=True)
    contract.schema = {}
    top, fields = Scope(contract, folder).within(document, ()), {}
    for at, own in enumerate(document.get("schema", ())):
        if own["name"] == table:
            _add_object(scope := top.within(own, ("schema", at)), own)
            odcs_quality.add_rules(scope, own, None)
            fields = {name: field for field in own.get("properties", ()) for name in _names(field)}
    for at, promise in enumerate(document.get("slaProperties", ())):
        element = promise.get("element") or document.get("slaDefaultElement", "")
        if element.partition(".")[0] not in set(table_names(document)) - {table}:
            _add_promise(top.within(promise, ("slaProperties", at)), promise, element, fields)
    try:
        validators.of_records(contract.schema)
    except jsonschema_rs.ValidationError as error:
        rule = contract.rule_at.get(tuple(error.instance_path[:-1]), "a rule")
        raise ContractError((), f"{rule}: {error.message}") from None
    return contract


def _names(field: dict[str, Any]) -> list[str]:
    return [field["name"], *filter(None, [field.get("physicalName")])]


def _add_object(scope: Scope, own: dict[str, Any]) -> None:
    fields = own.get("properties", ())
    for at, field in enumerate(fields):
        inner = scope.field(field["name"]).within(field, (*scope.place, "properties", at))
        if not scope.path:
            scope.contract.aliases |= dict.fromkeys(map(folded, _names(field)), field["name"])
        _add_field(inner, field, scope)
    for name in own.get("logicalTypeOptions", {}).get("required", ()):
        scope.field(name).require(scope, scope.field(name).rule("required"))
    if primary := [field["name"] for field in fields if field.get("primaryKey")]:
        rule = scope.rule("primaryKey")
        scope.unique(rule, [(*scope.path, name) for name in primary])
    for _ in own.get("relationships", ()):
        scope.refuse("relationships", "a foreign key needs the other table")


def _add_field(scope: Scope, field: dict[str, Any], parent: Scope | None) -> None:
    """`parent` is the object that holds it; the items of an array have none."""
    is_required = bool(field.get("required") or field.get("primaryKey"))
    kind = odcs_types.kind_of(field)
    scope.contract.outline[scope.name] = {"type": [kind] if kind else [], "required": is_required}
    if is_required:
        scope.require(parent, scope.rule("required"))
    if field.get("primaryKey"):
        scope.schema["x-key"] = True
    for check in odcs_types.checks(field, scope.place):
        if check.schema is None:
            scope.refuse(check.name, check.why or "")
        else:
            scope.demand(check.schema, scope.rule(check.name, why=check.why))
    if field.get("unique"):
        scope.unique(scope.rule("unique"), [scope.path])
    _add_object(scope, field)
    inner = {
        "items": ("items",),
        "additionalProperties": ("map", "value"),
        "propertyNames": ("map", "key"),
    }
    for keyword, steps in inner.items():
        own = field.get(steps[0])
        if own := own and (own[steps[1]] if steps[1:] else own):
            _add_field(scope.each(keyword).within(own, (*scope.place, *steps)), own, None)
    odcs_quality.add_rules(scope, field, parent)


def _add_promise(
    scope: Scope, promise: dict[str, Any], element: str, fields: dict[str, Any]
) -> None:
    kind, value = promise["property"], promise["value"]
    if kind.lower() in SERVICE_LEVELS:
        return
    if kind.lower() not in FRESHNESS:
        scope.refuse(kind, "it is no service level that is known")
    elif type(value) not in (int, float) or promise.get("unit") not in UNITS:
        scope.refuse(kind, "it needs a number, and a unit such as h or d")
    elif not element or "," in element:
        scope.refuse(kind, "its `element` has to name one column of times")
    else:
        name = element if element in fields else element.partition(".")[2] or element
        field = fields.get(name, {"name": name})
        is_timed = odcs_types.kind_of(field) in ("date", "timestamp")
        time = odcs_types.time_spec(field, scope.place) if is_timed else {"kind": "timestamp"}
        rule = scope.contract.add(scope.field(field["name"]).rule(kind))
        scope.contract.freshness.append(
            Freshness(rule, field["name"], value * UNITS[promise["unit"]], time)
        )
