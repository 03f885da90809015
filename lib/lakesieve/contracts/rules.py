"""A contract, whatever format it came in."""

import math
import operator
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from fractions import Fraction
from typing import Any, Literal, NamedTuple

Severity = Literal["error", "warning", "info"]
SEVERITIES: dict[str, Severity] = {
    **dict.fromkeys(["error", "critical", "fatal", "high"], "error"),
    **dict.fromkeys(["warning", "warn"], "warning"),
    "info": "info",
}
# The standard leaves out both ends of a range.
OPERATORS: dict[str, tuple[str, Callable[[Any, Any], bool]]] = {
    "mustBe": ("be", operator.eq),
    "mustNotBe": ("not be", operator.ne),
    "mustBeGreaterThan": ("be over", operator.gt),
    "mustBeGreaterOrEqualTo": ("be at least", operator.ge),
    "mustBeLessThan": ("be under", operator.lt),
    "mustBeLessOrEqualTo": ("be at most", operator.le),
    "mustBeBetween": ("be strictly between", lambda value, ends: ends[0] < value < ends[1]),
    "mustNotBeBetween": ("not be between", lambda value, ends: not ends[0] < value < ends[1]),
}
# A place in a document: keys and list positions.
Place = tuple[str | int, ...]


class ContractError(Exception):
    """A fault at a place in the document that is being read."""

    def __init__(self, place: Sequence[str | int], message: str) -> None:
        super().__init__(message)
        self.place, self.message = tuple(place), message


class Limit(NamedTuple):
    operator: str
    bound: Any
    percent: bool = False

    @classmethod
    def tolerating(cls, share: float | Fraction) -> "Limit":
        return cls("mustBeLessOrEqualTo", _exact(share) * 100, True)

    @property
    def is_ceiling(self) -> bool:
        """Whether what it counts are bad rows, of which fewer are always better."""
        is_none = (self.operator, self.bound) == ("mustBe", 0)
        return is_none or self.operator.startswith("mustBeLess")

    def holds(self, value: float, rows: int) -> bool:
        own = _exact(value) * 100 / max(rows, 1) if self.percent else _exact(value)
        bound = [*map(_exact, self.bound)] if type(self.bound) is list else _exact(self.bound)
        return OPERATORS[self.operator][1](own, bound)

    def in_rows(self, rows: int) -> float:
        """Its bound in the unit of its value; of a range, the upper one."""
        bound = float(self.bound[1] if type(self.bound) is list else self.bound)
        return bound * rows / 100 if self.percent else bound

    def __str__(self) -> str:
        ends = self.bound if type(self.bound) is list else [self.bound]
        shown = " and ".join(f"{float(end):,.15g}{'%' * self.percent}" for end in ends)
        return f"must {OPERATORS[self.operator][0]} {shown}"


def _exact(number: Any) -> Fraction:
    """7 rows of 100 are within 0.07, which floats would deny."""
    return Fraction(str(number))


@dataclass(frozen=True)
class Rule:
    name: str
    severity: Severity = "error"
    # On the rows that break it, or on its metric. With none, the run's tolerance applies.
    limit: Limit | None = None
    # What a finding says, where the validator's words would not help.
    why: str | None = None

    @property
    def action(self) -> Literal["drop", "review"] | None:
        """What happens to a row that it counts."""
        if self.limit and not self.limit.is_ceiling:
            return None
        return "drop" if self.severity == "error" else "review"


class Key(NamedTuple):
    """Fields whose values do not repeat. Each is a path from the top of the record."""

    rule: str
    fields: tuple[tuple[str, ...], ...]
    # Whether only repeats of published rows count, since another engine judges the rest.
    against_lake_only: bool = False


class Freshness(NamedTuple):
    rule: str
    field: str
    seconds: float
    # As for the keyword `x-time`.
    time: Mapping[str, Any]


@dataclass
class Contract:
    format: str
    id: str
    version: str | None
    hash: str = ""
    rules: dict[str, Rule] = field(default_factory=dict)
    # The rules on single rows, as JSON Schema, and the rule at each place in it.
    schema: Any = True
    rule_at: dict[Place, str] = field(default_factory=dict)
    # Whether a null is the same as no value, and other names of top-level fields.
    nulls_are_absent: bool = False
    aliases: dict[str, str] = field(default_factory=dict)
    keys: list[Key] = field(default_factory=list)
    freshness: list[Freshness] = field(default_factory=list)
    # By rule: a metric as `CHECK.METRIC`, and a Great Expectations configuration.
    metrics: dict[str, str] = field(default_factory=dict)
    expectations: dict[str, dict[str, Any]] = field(default_factory=dict)
    # Each field's types and whether it is required, which is what `diff` compares.
    outline: dict[str, dict[str, Any]] = field(default_factory=dict)
    # Rules that cannot be enforced, each with why not.
    refused: list[str] = field(default_factory=list)

    def add(self, rule: Rule) -> str:
        """Returns its name, which gets a number if it is taken."""
        name, number = rule.name, 1
        while name in self.rules:
            number += 1
            name = f"{rule.name} ({number})"
        self.rules[name] = Rule(name, rule.severity, rule.limit, rule.why)
        return name

    def identity(self) -> dict[str, Any]:
        """What a commit records of it."""
        fresh = min((promise.seconds for promise in self.freshness), default=None)
        return {"id": self.id, "version": self.version, "hash": self.hash, "fresh_seconds": fresh}


def severity_of(value: Any, place: Place) -> Severity:
    if str(value).lower() not in SEVERITIES:
        raise ContractError(place, f"the severity {value!r} is not error, warning or info")
    return SEVERITIES[str(value).lower()]


def tolerance_of(value: Any, place: Place) -> Limit:
    if type(value) not in (int, float) or not 0 <= value <= 1:
        raise ContractError(place, f"the tolerance {value!r} is not a share from 0 to 1")
    return Limit.tolerating(value)


def limit_of(given: Mapping[str, Any], place: Place) -> Limit:
    named = [name for name in OPERATORS if name in given]
    if len(named) != 1:
        raise ContractError(place, f"give one of {', '.join(OPERATORS)}")
    bound, unit = given[named[0]], given.get("unit", "rows")
    is_range = "Between" in named[0]
    ends = bound if is_range and type(bound) is list else [bound]
    if len(ends) != 1 + is_range or not all(
        type(e) in (int, float) and math.isfinite(e) for e in ends
    ):
        raise ContractError(
            (*place, named[0]), f"must be {'two numbers' if is_range else 'a number'}"
        )
    if unit not in ("rows", "percent"):
        raise ContractError((*place, "unit"), f"the unit {unit!r} is not rows or percent")
    return Limit(named[0], bound, unit == "percent")


def require_keys(given: Any, known: Collection[str], place: Place) -> None:
    if type(given) is not dict:
        raise ContractError(place, "must be a mapping")
    for key in (key for key in given if key not in known):
        raise unknown_key(key, known, place)


def unknown_key(key: str, known: Collection[str], place: Place) -> ContractError:
    meant = "".join(f"; did you mean {own!r}?" for own in get_close_matches(key, known, 1))
    return ContractError((*place, key), f"unknown key {key!r}{meant}")


def add_metric_rule(contract: Contract, given: Any, severity: Severity, place: Place) -> None:
    require_keys(given, ["name", "metric", "severity", "unit", *OPERATORS], place)
    metric = given.get("metric")
    if type(metric) is not str or "." not in metric:
        raise ContractError(
            place, "`metric` must be CHECK.METRIC, such as duplicates.duplicate_rate"
        )
    own = severity_of(given.get("severity", severity), (*place, "severity"))
    name = contract.add(Rule(str(given.get("name", metric)), own, limit_of(given, place)))
    contract.metrics[name] = metric
