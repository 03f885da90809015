"""All the kinds of personal data, found in one text.

Every built-in pattern is anchored and bounded, and users' patterns run on RE2, so the time is
linear in the text.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import re2

from lakesieve.privacy import emails, keys, numbers, phones, plain
from lakesieve.privacy.found import Found
from lakesieve.privacy.stand_ins import is_stand_in

BY_TEXT = {
    "private_key": (keys.private_keys, "PRIVATE KEY"),
    "api_key": (keys.api_keys, keys.TRIGGER),
    "email": (emails.emails, emails.TRIGGER),
    "iban": (numbers.ibans, r"[A-Za-z]{2}\d\d[ -]?[0-9A-Za-z]{4}[ -]?[0-9A-Za-z]{4}"),
    "ip": (numbers.ips, r"\d\.\d{1,3}\.\d{1,3}\.\d|[23][0-9A-Fa-f]{3}::?[0-9A-Fa-f]{1,4}:"),
}
# These look only around runs of digits. Where two kinds overlap, the earlier names the value.
BY_DIGITS = {
    "cn_id": numbers.chinese_ids,
    "tw_id": numbers.taiwan_ids,
    "card": numbers.cards,
    "ssn": numbers.ssns,
    "phone": phones.phones,
}
KINDS = (*BY_TEXT, *BY_DIGITS)
NUMBER_NAME = re.compile(
    r"(?i)phone|mobile|(?<![a-z])(?:tel|ssn|fax)(?![a-z])|card|id_?(?:no|num)"
    r"|电话|電話|手机|手機|身[份分][证證]|卡号"
)
TELLING_NAME = re.compile(
    rf"{NUMBER_NAME.pattern}|key|secret|token|version|ip|host|联系|contact|order|isbn"
)
DIGITS = re.compile(r"[0-9](?:[ ().-]{0,3}+[0-9]){6,}+")
DIGITS_TRIGGER = (
    r"[0-9０-９](?:[ ().（）－．\x{a0}\x{2009}\x{202f}\x{2010}-\x{2013}-]{0,3}[0-9０-９]){6}"
)
# Whole values that trigger but are never personal, unless the field's name says so: times, UUIDs,
# and counters too short for any number but a phone's, which then needs a word that announces it.
INERT = (
    r"^(?:(?:19|20)\d\d-\d\d-\d\d(?:[T ]\d\d:[0-9:.+Z-]{2,24})?"
    r"|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[A-Za-z_-]{0,20}\d{7,8})$"
)
ANNOUNCING = (
    r"(?i)tel|phone|mob|cell|fax|app|chat|vx|sms|line|call|dial|ring|text|message|contact|reach"
    r"|desk|office"
)


@cache
def compiled(pattern: str) -> Any:
    options = re2.Options()
    options.log_errors = False
    return re2.compile(pattern, options)


@dataclass(frozen=True)
class Finder:
    kinds: tuple[str, ...] = KINDS
    patterns: Mapping[str, str] = field(default_factory=dict)
    # By text, what a model has found in it.
    known: Mapping[str, list[Found]] = field(default_factory=dict)

    @property
    def triggers(self) -> list[str]:
        """RE2 patterns, one of which matches any text that has something to find."""
        own = [trigger for _, trigger in BY_TEXT.values()]
        return ["|".join([*own, DIGITS_TRIGGER, plain.TRIGGER]), *self.patterns.values()]

    def find(self, text: str, name: str = "") -> list[Found]:
        """The field's `name` counts as a cue. Finds may overlap; `merged` settles that."""
        seen = plain.Plain(text)
        lead = f"{name}: " if TELLING_NAME.search(name) else ""
        found = [
            Found._make((*seen.span(own.start - len(lead), own.end - len(lead)), *own[2:]))
            for own in self._built_in(lead + seen.text)
            if own.start >= len(lead) and not is_stand_in(own.value)
        ]
        for kind, pattern in self.patterns.items():
            matches = (match for match in compiled(pattern).finditer(seen.text) if match[0])
            found += [Found(*seen.span(*match.span()), kind, match[0]) for match in matches]
        return found + self.known.get(text, [])

    def _built_in(self, text: str) -> Iterator[Found]:
        raw = text.encode(errors="replace")
        for kind, (finder, trigger) in BY_TEXT.items():
            if kind in self.kinds and compiled(trigger).search(raw):
                yield from finder(text)
        for run in DIGITS.finditer(text):
            for kind, by_digits in BY_DIGITS.items():
                if kind in self.kinds:
                    yield from by_digits(text, max(run.start() - 2, 0), run.end() + 14)


def merged(found: Iterable[Found]) -> list[Found]:
    """Overlapping finds become one that covers them all, so that no part of a value is left."""
    settled: list[Found] = []
    for own in sorted(found, key=lambda own: (own.start, -own.end)):
        if not settled or own.start >= settled[-1].end:
            settled.append(own)
        elif own.end > settled[-1].end:
            settled[-1] = settled[-1]._replace(end=own.end)
    return settled
