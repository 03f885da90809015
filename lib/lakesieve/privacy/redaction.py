"""Replacing the personal data in one record."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from typing import Any, NamedTuple

from lakesieve.privacy.finder import NUMBER_NAME, Finder, merged
from lakesieve.privacy.found import Found, follows
from lakesieve.privacy.names import PERSON, spellings
from lakesieve.privacy.stand_ins import stand_in

BARE_BEFORE, BARE_AFTER = re.compile(r"(?:\" ?:|[\[,])\s*$"), re.compile(r"\s{0,200}[,}\]]")
BRACKET = re.compile(r"[\[{]|\":")
TAKEN = re.compile(r"\[([A-Z][A-Z0-9_]{0,40})_([0-9]{1,6})\]|\buser([0-9]{1,6})@example\.com")
# Only what could give a result of ten digits or more.
CALCULATION = re.compile(
    r"[0-9]{4} ?(?:[*×]|x |times |multiplied by |乘以) ?[0-9]"
    r"|[0-9] ?(?:[*×]|x |times |乘以) ?[0-9]{4}"
    r"|[0-9]{8}(?: [-+/] |[+÷])[0-9]|[0-9] ?(?:\^|\*\*) ?[0-9]|[0-9]! ?=|factorial|[Ff]ibonacci"
    r"|(?:product|sum|square|cube) of [0-9]{4}|[0-9] ?的(?:平方|阶乘|[0-9]+次方)"
)
# Each key is one more search of every text, so their number is bounded to keep the time linear.
MOST_KEYS = 100
RUN_OF_DIGITS = re.compile(r"(?<![0-9])[0-9]{7,19}(?![0-9])")
# The top-level field, the nearest key, and a text or a whole number.
Leaf = Callable[[str, str, str | int], str | int]


class Replacement(NamedTuple):
    field: str
    kind: str
    after: str
    characters: int


@dataclass
class Redaction:
    """One value gets one replacement throughout the record, and different values different ones."""

    finder: Finder
    # Whether to use stand-ins of valid form rather than placeholders.
    realistic: bool
    replacements: list[Replacement] = field(default_factory=list)
    _found: dict[tuple[str, str], list[Found]] = field(default_factory=dict)
    _certain: set[tuple[str, str]] = field(default_factory=set)
    _results: set[tuple[str, str]] = field(default_factory=set)
    _spellings: dict[str, tuple[str, str]] = field(default_factory=dict)
    _numbers: set[str] = field(default_factory=set)
    _given: dict[tuple[str, str], str] = field(default_factory=dict)
    _counts: Counter[str] = field(default_factory=Counter)

    def apply(self, record: dict[str, Any]) -> dict[str, Any]:
        """The fields that changed."""
        for name, value in record.items():
            _walked(value, name, name, self._look)
        if self._results and not any(CALCULATION.search(text) for _, text in self._found):
            self._certain |= self._results
        if not self._certain:
            return {}
        # A number cannot hold a placeholder, even where only another field gives it away.
        self.realistic |= any(self._spellings.get(n) in self._certain for n in self._numbers)
        changed = {}
        for name, value in record.items():
            before = len(self.replacements)
            after = _walked(value, name, name, self._replace)
            if len(self.replacements) > before:
                changed[name] = after
        return changed

    def _look(self, top: str, key: str, value: str | int) -> str | int:
        text = str(value)
        found = self._found[key, text] = self.finder.find(text, key)
        is_number = isinstance(value, int)
        for run in RUN_OF_DIGITS.finditer(text):
            if is_number or _is_json_number(text, Found(*run.span(), "", "")):
                self._numbers.add(run[0])
        for own in found:
            # Ids and counts are numbers too, so only its name makes a number personal.
            if own.certain and (not is_number or NUMBER_NAME.search(key)):
                (self._results if own.could_be_result else self._certain).add((own.kind, own.value))
                self._spellings[re.sub("[^0-9]", "", text[own.start : own.end])] = (
                    own.kind,
                    own.value,
                )
                self.realistic |= is_number or _is_json_number(text, own)
        for taken in TAKEN.finditer(text):
            kind = (taken[1] or "email").lower()
            self._counts[kind] = max(self._counts[kind], int(taken[2] or taken[3]))
        return value

    def _replace(self, top: str, key: str, value: str | int) -> str | int:
        text, pieces, at = str(value), [], 0
        found = [f for f in self._found[key, text] if (f.kind, f.value) in self._certain]
        for own in merged([*found, *self._repeats(text)]):
            spelt = text[own.start : own.end]
            numeric = isinstance(value, int) or _is_json_number(text, own)
            after = self._replacement(own, spelt, numeric)
            if isinstance(value, int) and own.kind == "phone" and len(text) < len(after):
                # The local part alone, since the column may hold only 32 bits.
                after = after[-7:]
            self.replacements.append(Replacement(top, own.kind, after, len(spelt)))
            pieces += [text[at : own.start], after]
            at = own.end
        return type(value)("".join([*pieces, text[at:]]))

    @cached_property
    def _keys(self) -> list[str]:
        keys = (value for kind, value in self._certain if kind == "api_key" and len(value) >= 8)
        return sorted(keys)[:MOST_KEYS]

    @cached_property
    def _people(self) -> list[str]:
        """The longest names first."""
        people = {value for kind, value in self._certain if kind == PERSON}
        return sorted(people, key=lambda name: (-len(name), name))[:MOST_KEYS]

    def _whole_name(self, part: str) -> str:
        """Lee is Ann Lee, unless the record has another."""
        wholes = [own for own in self._people if {*part.split()} < {*own.split()}]
        return wholes[0] if len(wholes) == 1 else part

    def _repeats(self, text: str) -> Iterator[Found]:
        """What is personal anywhere in the record is so with no cue, or inside a word, too."""
        for key in self._keys:
            yield from (Found(*m.span(), "api_key", key) for m in re.finditer(re.escape(key), text))
        for name in self._people:
            yield from (Found(*own.span(), PERSON, name) for own in spellings(name).finditer(text))
        for match in RUN_OF_DIGITS.finditer(text):
            if (identity := self._spellings.get(match[0])) and identity in self._certain:
                yield Found(*match.span(), *identity)

    def _replacement(self, own: Found, spelt: str, numeric: bool) -> str:
        value = self._whole_name(own.value) if own.kind == PERSON else own.value
        if (identity := (own.kind, value)) not in self._given:
            self._counts[own.kind] += 1
            number = self._counts[own.kind]
            placeholder = f"[{own.kind.upper()}_{number}]"
            self._given[identity] = (
                stand_in(own.kind, number, spelt) if self.realistic else placeholder
            )
        return re.sub("[^0-9]", "", self._given[identity]) if numeric else self._given[identity]


def _is_json_number(text: str, own: Found) -> bool:
    """Where a placeholder would break the JSON."""
    return bool(
        text[own.start : own.end].isdigit()
        and BARE_AFTER.match(text, own.end)
        and follows(BARE_BEFORE, text, own.start, 200)
        and follows(BRACKET, text, own.start, 2000)
    )


def _walked(value: Any, top: str, key: str, leaf: Leaf) -> Any:
    if type(value) is str or (type(value) is int and 1_000_000 <= value < 10**19):
        return leaf(top, key, value)
    # A column of phone numbers with a gap in it comes from pandas as floats.
    if (
        type(value) in (float, Decimal)
        and value == value
        and 1e6 <= value < 1e19
        and value % 1 == 0
    ):
        return type(value)(leaf(top, key, int(value)))
    if type(value) is dict:
        return {leaf(top, "", k): _walked(v, top, k, leaf) for k, v in value.items()}
    if type(value) is tuple:
        return leaf(top, "", value[0]) if type(value[0]) is str else value[0], _walked(
            value[1], top, str(value[0]), leaf
        )
    return [_walked(member, top, key, leaf) for member in value] if type(value) is list else value


def texts_in(record: dict[str, Any]) -> list[str]:
    """Every text that `Redaction` looks at, but for keys."""
    found: list[str] = []

    def note(top: str, key: str, value: str | int) -> str | int:
        found.extend([value] if key and isinstance(value, str) else [])
        return value

    for name, value in record.items():
        _walked(value, name, name, note)
    return found


def redacted(text: str, finder: Finder) -> str:
    """For text that stands alone: an unreadable record, or a message."""
    return str(Redaction(finder, realistic=False).apply({"": text}).get("", text))
