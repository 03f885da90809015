"""The validators of a JSON Schema. None of them ever fetches anything."""

from typing import Any
from urllib.parse import quote

import jsonschema_rs

from lakesieve.contracts import temporal

ADDRESS = "urn:lakesieve:contract"
OPTIONS: dict[str, Any] = {
    "offline": True,
    "validate_formats": True,
    "ignore_unknown_formats": False,
    "mask": "it",
    "keywords": {temporal.KEYWORD: temporal.Keyword},
}


def of_records(schema: Any) -> Any:
    return jsonschema_rs.validator_for(schema, **OPTIONS)


def of_column(schema: dict[str, Any], field: str) -> Any:
    """For a list of one top-level field's values, which is far quicker than record by record."""
    step = quote(field.replace("~", "~0").replace("/", "~1"), safe="~")
    listed = {"items": {"$ref": f"{ADDRESS}#/properties/{step}"}}
    listed |= {"$schema": schema["$schema"]} if "$schema" in schema else {}
    registry = jsonschema_rs.Registry([(ADDRESS, schema)], retriever=_refuse)
    return jsonschema_rs.validator_for(listed, registry=registry, **OPTIONS)


def _refuse(address: str) -> Any:
    raise LookupError(address)


def knows_format(name: str) -> bool:
    try:
        of_records({"format": name})
    except jsonschema_rs.ValidationError:
        return False
    return True
