"""A JSON Schema as a contract. Each keyword that can fail is a rule."""

from collections.abc import Iterator
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

import jsonschema_rs

from lakesieve.contracts import validators
from lakesieve.contracts.rules import (
    Contract,
    ContractError,
    Place,
    Rule,
    add_metric_rule,
    severity_of,
    tolerance_of,
    unknown_key,
)
from lakesieve.contracts.subschemas import Subschemas

NOTES = """$schema $id $anchor $comment $vocabulary title description default examples deprecated
    readOnly writeOnly contentEncoding contentMediaType contentSchema""".split()
ASSERTIONS = """type enum const multipleOf maximum exclusiveMaximum minimum exclusiveMinimum
    maxLength minLength pattern format maxItems minItems uniqueItems maxProperties minProperties
    required anyOf oneOf not contains additionalProperties""".split()
ONE_SCHEMA = "items additionalProperties propertyNames if then else".split()
BY_NAME = "properties patternProperties $defs definitions".split()
ONLY_IN = {
    "2020-12": """prefixItems minContains maxContains dependentRequired dependentSchemas
        unevaluatedItems unevaluatedProperties $dynamicRef $dynamicAnchor""".split(),
    "draft-07": ["additionalItems", "dependencies"],
}
OWN = ["x-severity", "x-tolerance", "x-metrics"]
# Of each field, this many levels are compared by `diff`; a schema can refer to itself.
OUTLINED_LEVELS = 8


def contract_of(document: Any, name: str) -> Contract:
    root = document if type(document) is dict else {}
    dialect = str(root.get("$schema", "2020-12"))
    draft = next((draft for draft in ONLY_IN if draft in dialect), None)
    if not draft:
        raise ContractError(["$schema"], "only JSON Schema 2020-12 and draft-07 are supported")
    version = root.get("version")
    contract = Contract("JSON Schema", str(root.get("$id", name)), version and str(version))
    contract.schema = document
    _add_rules(contract, document, (), Rule(""), draft)
    try:
        validators.of_records(document)
    except jsonschema_rs.ValidationError as error:
        is_remote = "Retrieval is disabled" in error.message
        cause = (
            error.message.split(" is not present")[0] + " is outside the file, and is never fetched"
        )
        raise ContractError(error.instance_path, cause if is_remote else error.message) from None
    if type(metrics := root.get("x-metrics", [])) is not list:
        raise ContractError(["x-metrics"], "must be a list")
    for at, given in enumerate(metrics):
        add_metric_rule(contract, given, "error", ("x-metrics", at))
    contract.outline = dict(_outline(Subschemas(document, [document]), "", ()))
    return contract


def _add_rules(contract: Contract, schema: Any, place: Place, like: Rule, draft: str) -> None:
    """`like` has the name, severity and tolerance that rules here start from."""
    if type(schema) is dict:
        _require_known(schema, place, draft)
        like = _with_own_settings(like, schema, place)
    if schema is False or not place:
        contract.rule_at[place] = contract.add(replace(like, name=like.name or "schema"))
    for keyword, value in schema.items() if type(schema) is dict else ():
        here = (*place, keyword)
        if keyword == "required" and type(value) is list:
            for field in value:
                own = _with_own_settings(like, schema.get("properties", {}).get(str(field)), here)
                contract.rule_at[*here, str(field)] = contract.add(_named(own, field, keyword))
        elif keyword in (*ASSERTIONS, *ONLY_IN[draft]) and not keyword.startswith("$"):
            contract.rule_at[here] = contract.add(_named(like, keyword))
        for step, name, inner in _inside(keyword, value):
            own = like if name is None else replace(like, name=like.name + "[]")
            own = _named(like, name) if name else own
            _add_rules(contract, inner, (*here, *step), own, draft)


def _inside(keyword: str, value: Any) -> Iterator[tuple[Place, str | None, Any]]:
    """The schemas under a keyword, each with its field's name: "" for the items of an array."""
    if keyword in (*BY_NAME, "dependentSchemas", "dependencies") and type(value) is dict:
        yield from (((name,), name or '""', own) for name, own in value.items())
    elif keyword in ("allOf", "anyOf", "oneOf", "prefixItems", "items") and type(value) is list:
        yield from (((at,), "" if "tems" in keyword else None, own) for at, own in enumerate(value))
    elif type(value) is dict and (
        keyword in (*ONE_SCHEMA, "not", "contains") or "uneval" in keyword
    ):
        yield (), "" if keyword == "items" else None, value
    elif (keyword in ONE_SCHEMA and keyword not in ASSERTIONS) or keyword == "additionalItems":
        yield (), keyword, value


def _named(like: Rule, *steps: Any) -> Rule:
    return replace(like, name=".".join(map(str, [like.name, *steps] if like.name else steps)))


def _with_own_settings(like: Rule, schema: Any, place: Place) -> Rule:
    if type(schema) is dict and "x-severity" in schema:
        like = replace(like, severity=severity_of(schema["x-severity"], (*place, "x-severity")))
    if type(schema) is dict and "x-tolerance" in schema:
        like = replace(like, limit=tolerance_of(schema["x-tolerance"], (*place, "x-tolerance")))
    return like


def _require_known(schema: dict[str, Any], place: Place, draft: str) -> None:
    """The standard ignores an unknown keyword, which would let a misspelt rule pass everything."""
    if "$ref" in schema and schema.keys() & set(OWN[:2]):
        raise ContractError(place, "set a severity or tolerance in the schema that $ref points to")
    known = [*NOTES, *ASSERTIONS, *ONE_SCHEMA, *BY_NAME, *ONLY_IN[draft], *OWN, "allOf", "$ref"]
    known += [] if place else ["version"]
    for key in (key for key in schema if key not in known):
        if any(key in own for own in ONLY_IN.values()):
            raise ContractError((*place, key), f"{key} is not a keyword of {draft}")
        if not key.startswith("x-") or get_close_matches(key, OWN, cutoff=0.8):
            raise unknown_key(key, known, place)


def _outline(own: Subschemas, path: str, above: tuple[int, ...]) -> Iterator[tuple[str, Any]]:
    if not own.possible or id(own.possible[-1]) in above or len(above) > OUTLINED_LEVELS:
        return
    above = (*above, id(own.possible[-1]))
    required = {name for schema in own.certain for name in schema.get("required", ())}
    inner = {f"{path}.{name}" if path else name: (name, f) for name, f in own.fields.items()}
    inner |= {f"{path}[]": ("", own.items)} if own.items.given else {}
    for at, (name, field) in inner.items():
        is_required = name in required
        yield at, {"type": sorted(field.types - {"null"}), "required": is_required}
        yield from _outline(field, at, above)
