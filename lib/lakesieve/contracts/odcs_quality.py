"""The `quality` rules of an ODCS object or property."""

import hashlib
import re
from dataclasses import replace
from typing import Any

from lakesieve.contracts import documents, expectations
from lakesieve.contracts.expectations import Around
from lakesieve.contracts.odcs_scope import Scope
from lakesieve.contracts.rules import (
    ContractError,
    Rule,
    add_metric_rule,
    limit_of,
    require_keys,
    severity_of,
)

ARGUMENTS = {
    "nullValues": [],
    "missingValues": ["missingValues"],
    "invalidValues": ["validValues", "pattern"],
    "duplicateValues": ["properties"],
    "rowCount": [],
}
ROW_COUNT = "rows.published"


def add_rules(scope: Scope, element: dict[str, Any], parent: Scope | None) -> None:
    for at, given in enumerate(element.get("quality", ())):
        own = scope.within(given, (*scope.place, "quality", at))
        severity = severity_of(given.get("severity", own.severity), (*own.place, "severity"))
        own, kind = replace(own, severity=severity), given.get("type", "library")
        rule = own.rule(given.get("metric") or given.get("engine") or kind)
        rule = replace(rule, name=given.get("id") or given.get("name") or rule.name)
        if kind == "custom":
            _add_custom(own, given, rule)
        elif kind == "library" and "metric" in given:
            _add_library(own, given, replace(rule, limit=limit_of(given, own.place)), parent)
        else:
            what = "SQL is not run" if kind == "sql" else "it is only a description"
            own.contract.refused.append(f"{rule.name}: {what}")


def _add_custom(scope: Scope, given: dict[str, Any], rule: Rule) -> None:
    engine = "".join(filter(str.isalpha, given["engine"].lower()))
    if engine not in ("lakesieve", "greatexpectations", "gx"):
        scope.contract.refused.append(f"{rule.name}: the engine {given['engine']} is not run")
        return
    place = (*scope.place, "implementation")
    body = documents.embedded(given["implementation"], place)
    if engine == "lakesieve":
        named = {"name": rule.name} if given.get("id") or given.get("name") else {}
        add_metric_rule(
            scope.contract, named | body if type(body) is dict else body, rule.severity, place
        )
        return
    if type(body) is dict and list(body) == ["suite"]:
        body, raw = documents.read(scope.folder / str(body["suite"]))
        scope.contract.hash += hashlib.sha256(raw).hexdigest()
    is_stated = "severity" in given or rule.severity != "error"
    around = Around(rule.severity if is_stated else None, rule.limit, ".".join(scope.path))
    expectations.add_rules(scope.contract, body, place, around)


def _add_library(scope: Scope, given: dict[str, Any], rule: Rule, parent: Scope | None) -> None:
    metric, arguments = given["metric"], given.get("arguments", {})
    require_keys(arguments, ARGUMENTS[metric], (*scope.place, "arguments"))
    for name, value in arguments.items():
        if type(value) is not (str if name == "pattern" else list):
            raise ContractError((*scope.place, "arguments", name), "has the wrong type")
    if metric == "rowCount":
        scope.contract.metrics[scope.contract.add(rule)] = ROW_COUNT
    elif metric == "duplicateValues" and (scope.path or arguments.get("properties")):
        named = [(*scope.path, str(name)) for name in arguments.get("properties", ())]
        scope.unique(rule, named or [scope.path])
    elif not scope.path:
        raise ContractError(scope.place, f"{metric} has to name its properties, or stand in one")
    elif metric == "invalidValues":
        _add_invalid(scope, arguments, rule)
    else:
        missing = arguments.get(
            "missingValues", [None, ""] if metric == "missingValues" else [None]
        )
        own: Rule | str = replace(rule, why="is missing")
        if listed := [value for value in missing if value is not None]:
            own = scope.demand({"not": {"enum": _as_typed(scope, listed)}}, own)
        if None in missing:
            scope.require(parent, own)


def _add_invalid(scope: Scope, arguments: dict[str, Any], rule: Rule) -> None:
    """A null is for `nullValues` to count."""
    if not arguments:
        raise ContractError(
            scope.place, "invalidValues needs validValues or a pattern in arguments"
        )
    name = scope.contract.add(rule)
    if "validValues" in arguments:
        scope.demand({"enum": [*_as_typed(scope, arguments["validValues"]), None]}, name)
    if "pattern" in arguments:
        scope.demand({"pattern": arguments["pattern"]}, name)


def _as_typed(scope: Scope, values: list[Any]) -> list[Any]:
    """In a field of numbers, "-999" means the number."""
    if not {"integer", "number"} & set(scope.contract.outline[scope.name]["type"]):
        return values
    return [
        float(v) if type(v) is str and re.fullmatch(r"-?\d{1,15}(\.\d+)?", v) else v for v in values
    ]
