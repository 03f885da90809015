"""Where in an ODCS document, and in the schema that is built from it, a rule is being added."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from lakesieve.contracts.rules import (
    Contract,
    Key,
    Limit,
    Place,
    Rule,
    Severity,
    severity_of,
    tolerance_of,
    unknown_key,
)

EACH = "[]"
SETTINGS = ("severity", "tolerance")


@dataclass(frozen=True)
class Scope:
    contract: Contract
    # Where the document is, for the files that it names.
    folder: Path
    # In the document, in a record, and in the schema.
    place: Place = ()
    path: tuple[str, ...] = ()
    pointer: tuple[str, ...] = ()
    severity: Severity = "error"
    tolerance: Limit | None = None

    @property
    def name(self) -> str:
        return ".".join(self.path).replace(f".{EACH}", EACH)

    @property
    def schema(self) -> dict[str, Any]:
        own: dict[str, Any] = self.contract.schema
        for step in self.pointer:
            own = own.setdefault(step, {})
        return own

    def within(self, element: dict[str, Any], place: Place) -> "Scope":
        """The custom properties `severity` and `tolerance` hold for all that an element holds."""
        own = replace(self, place=place)
        for at, custom in enumerate(element.get("customProperties", ())):
            here = (*place, "customProperties", at, "value")
            if custom["property"] == "severity":
                own = replace(own, severity=severity_of(custom["value"], here))
            elif custom["property"] == "tolerance":
                own = replace(own, tolerance=tolerance_of(custom["value"], here))
            elif get_close_matches(custom["property"].lower(), SETTINGS, cutoff=0.85):
                raise unknown_key(custom["property"], SETTINGS, here[:-1])
        return own

    def field(self, name: str) -> "Scope":
        return replace(self, path=(*self.path, name), pointer=(*self.pointer, "properties", name))

    def each(self, keyword: str) -> "Scope":
        step = "(key)" if keyword == "propertyNames" else EACH
        return replace(self, path=(*self.path, step), pointer=(*self.pointer, keyword))

    def rule(self, kind: str, why: str | None = None) -> Rule:
        return Rule(
            f"{self.name}.{kind}" if self.path else kind, self.severity, self.tolerance, why
        )

    def demand(self, schema: dict[str, Any], rule: Rule | str) -> str:
        """Of this value. Returns the rule's name, by which more can be demanded under it."""
        name = rule if isinstance(rule, str) else self.contract.add(rule)
        parts = self.schema.setdefault("allOf", [])
        self.contract.rule_at[*self.pointer, "allOf", len(parts)] = name
        parts.append(schema)
        return name

    def require(self, parent: "Scope | None", rule: Rule | str) -> str:
        own = self.contract.rules[rule] if isinstance(rule, str) else rule
        outlined = self.contract.outline.setdefault(self.name, {"type": [], "required": False})
        outlined["required"] |= own.action == "drop" and not (own.limit and own.limit.bound)
        if parent:
            return parent.demand({"required": [self.path[-1]]}, rule)
        return self.demand(
            {"not": {"type": "null"}},
            rule if isinstance(rule, str) else replace(rule, why="is missing"),
        )

    def unique(self, rule: Rule, paths: Sequence[tuple[str, ...]]) -> None:
        if any({EACH, "(key)"} & set(path) for path in paths):
            self.contract.refused.append(f"{rule.name}: values inside an array have no one row")
        else:
            self.contract.keys.append(Key(self.contract.add(rule), tuple(paths)))

    def refuse(self, kind: str, why: str) -> None:
        self.contract.refused.append(f"{self.rule(kind).name}: {why}")
