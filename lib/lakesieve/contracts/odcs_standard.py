"""Checking a document against the Open Data Contract Standard's own schema."""

import json
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import jsonschema_rs

from lakesieve.contracts.rules import OPERATORS, ContractError, unknown_key

OPAQUE = ("implementation", "arguments", "examples")
OLD_METRICS = {
    "duplicateCount": "duplicateValues",
    "nullCheck": "nullValues",
    "nullCount": "nullValues",
    "validValues": "invalidValues",
}


def modernise(node: Any) -> None:
    """Rewrite in place what version 3.0 spelt otherwise, and state the types that are implied."""
    for own in _mappings(node):
        if kind := _implied_type(own):
            own.setdefault("logicalType", kind)
        for rule in own["quality"] if type(own.get("quality")) is list else ():
            if type(rule) is dict and type(rule.get("rule")) is str and "metric" not in rule:
                rule["metric"] = OLD_METRICS.get(rule["rule"], rule["rule"])
                if "validValues" in rule:
                    rule["arguments"] = {"validValues": rule.pop("validValues")}
                rule.update({} if OPERATORS.keys() & rule.keys() else {"mustBe": 0})
        for end in ("Minimum", "Maximum"):
            if type(own.get(f"exclusive{end}")) is bool and own.pop(f"exclusive{end}"):
                own[f"exclusive{end}"] = own.pop(end.lower(), None)


def _implied_type(own: dict[str, Any]) -> str | None:
    members = own.get("properties")
    if type(members) is list and all(type(member) is dict for member in members):
        return "object"
    return "array" if type(own.get("items")) is dict else None


def require_valid(document: dict[str, Any]) -> None:
    # The package's models would take a fifth of a second to import.
    package = find_spec("open_data_contract_standard")
    assert package and package.origin
    standard = json.loads(Path(package.origin).with_name("schema.json").read_bytes())
    # As published, it holds a property with no logical type to the demands of every type at once.
    for own in list(_mappings(standard)):
        if type(inner := own.get("properties")) is dict and "const" in inner.get("logicalType", ()):
            own["required"] = ["logicalType"]
    errors = list(
        jsonschema_rs.validator_for(standard, offline=True, mask="it").iter_errors(document)
    )
    known = {key for own in _mappings(standard) for key in own.get("properties", ())}
    errors.sort(key=lambda error: (-len(error.instance_path), error.kind.name.startswith("uneval")))
    # Once one key is wrong, the standard's schema takes all its neighbours for unknown too.
    for error in errors:
        for key in error.kind.as_dict().get("unexpected", ()):
            if key not in known:
                raise unknown_key(key, known, tuple(error.instance_path))
    for error in errors:
        is_operator = "DataQualityOperators" in error.schema_path
        message = (
            f"give one of {', '.join(OPERATORS)}, with a number" if is_operator else error.message
        )
        raise ContractError(error.instance_path, message)


def _mappings(node: Any) -> Iterator[dict[str, Any]]:
    if type(node) is dict:
        yield node
        # These hold a user's values, which may look like anything.
        node = [own for key, own in node.items() if key not in OPAQUE]
    for inner in node if type(node) is list else ():
        yield from _mappings(inner)
