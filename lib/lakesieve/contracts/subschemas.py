"""What a JSON Schema says of a value, across its references and branches."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import unquote

KINDS = {bool: "boolean", int: "integer", float: "number", str: "string", type(None): "null"}
KINDS |= {list: "array", dict: "object"}
NUMERIC = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")


@dataclass(frozen=True)
class Subschemas:
    """The schemas that may apply to one value."""

    root: Any
    given: list[Any]

    @cached_property
    def possible(self) -> list[dict[str, Any]]:
        return self._reached(("allOf", "anyOf", "oneOf", "then", "else"))

    @cached_property
    def certain(self) -> list[dict[str, Any]]:
        return self._reached(("allOf",))

    @cached_property
    def mentioned(self) -> list[dict[str, Any]]:
        return self._reached(("allOf", "anyOf", "oneOf", "if", "then", "else", "not"))

    def cell_types(self, name: str) -> frozenset[str]:
        """What a field's text is to be read as: its types, or else those that its rules imply."""
        if stated := self.field(name).types - {"null"}:
            return stated
        given = [
            own["properties"][name] for own in self.mentioned if name in own.get("properties", ())
        ]
        every = Subschemas(self.root, Subschemas(self.root, given).mentioned)
        implied = {KINDS[type(value)] for value in every.listed} - {"null", "string"}
        return frozenset(implied | {"number" for key in NUMERIC if every.has(key)})

    def _reached(self, keywords: tuple[str, ...]) -> list[dict[str, Any]]:
        found: dict[int, dict[str, Any]] = {}
        waiting = list(self.given)
        for own in waiting:
            if type(own) is dict and id(own) not in found:
                found[id(own)] = own
                for value in (own[keyword] for keyword in keywords if keyword in own):
                    waiting += value if type(value) is list else [value]
                waiting.append(self._target(own.get("$ref", "")))
        return list(found.values())

    def _target(self, reference: str) -> Any:
        own: Any = self.root if reference == "#" or reference.startswith("#/") else None
        for step in unquote(reference).split("/")[1:] if own else ():
            key = step.replace("~1", "/").replace("~0", "~")
            own = own[int(key)] if type(own) is list else own.get(key)
        return own

    @cached_property
    def fields(self) -> dict[str, "Subschemas"]:
        """Those that it describes, requires or tests."""
        found: dict[str, list[Any]] = {}
        for own in self.possible:
            for name, schema in own.get("properties", {}).items():
                found.setdefault(name, []).append(schema)
        for own in self.mentioned:
            for name in (*own.get("required", ()), *own.get("properties", ())):
                found.setdefault(name, [])
        return {name: Subschemas(self.root, given) for name, given in found.items()}

    @cached_property
    def items(self) -> "Subschemas":
        return Subschemas(self.root, [own["items"] for own in self.possible if "items" in own])

    def field(self, name: str) -> "Subschemas":
        return self.fields.get(name, NOTHING)

    @cached_property
    def types(self) -> frozenset[str]:
        """Those that it names, or else those of the values that it lists."""
        named = [own["type"] for own in self.possible if "type" in own]
        kinds = [kind for own in named for kind in (own if type(own) is list else [own])]
        return frozenset(kinds or (KINDS[type(value)] for value in self.listed))

    @cached_property
    def listed(self) -> list[Any]:
        constants = [own["const"] for own in self.possible if "const" in own]
        return constants + [value for own in self.possible for value in own.get("enum", ())]

    def has(self, keyword: str) -> list[Any]:
        return [own[keyword] for own in self.possible if keyword in own]


NOTHING = Subschemas(True, [])
