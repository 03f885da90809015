"""People's names and street addresses, from the entities that a model has found."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple, Protocol

import numpy as np

from lakesieve.kernels.jit import Array
from lakesieve.privacy.found import Found

KINDS = PERSON, ADDRESS = ("person", "address")
# By the labels that models use.
PEOPLE = re.compile(r"(?i)per|person|(?:first|last|given|sur|full|middle)?_?name")
ADDRESSES = re.compile(r"(?i)(?:street_?)?address|street")
PLACES = re.compile(r"(?i)loc|location|gpe|city|fac|org")
# In English the house's number comes first.
ENGLISH = re.compile(
    r"(?i:street|st|road|rd|avenue|ave|lane|ln|drive|dr|boulevard|blvd|way|court|ct|place|square"
    r"|terrace|highway)\b\.?"
)
STREET = (
    rf"{ENGLISH.pattern}|(?i:rue|via|calle|avenida|rua)\b"
    r"|\w*(?:stra(?:ss|ß)e|straat|gatan|vej|katu)\b"
)
NAMES_STREET = re.compile(rf"\b(?:{STREET})|[路街巷道弄]")
NUMBER_BEFORE, NUMBER_AFTER = (
    re.compile(r"(?<![Ii]n )(?<![Ss]ince )(?<![Tt]he )\b\d{1,5}[A-Za-z]?,? $"),
    re.compile(r" ?\d{1,5}[A-Za-z号號]?(?![\dA-Za-z])"),
)
# The rest of a street's name, and then a flat, a town or a postcode at a time.
REST_OF_STREET = re.compile(rf"(?: [A-Z][\w'’-]*){{0,2}} (?:{STREET})")
FLAT_OR_CODE = re.compile(
    r"[,\s]{1,4}(?:(?i:apt|apartment|suite|unit|flat)\.? ?#?\w{1,6}\b|\d{4,6}(?:-\d{4})?\b"
    r"|[A-Z]{1,2}\d[A-Z\d]? \d[A-Z]{2}\b)"
)
YEAR = re.compile(r" ?(?:1[5-9]|20)\d\d")
WITH_INITIAL = re.compile(r"[^\W\d_]{3,} [A-Z]\.? [^\W\d_]{3,}")
JOINT = r"(?:[\s_.+-]|%20){0,2}"
BETWEEN = re.compile(r"[,\s]{0,4}")
PLACEHOLDER = re.compile(r"\[[A-Z][A-Z_]*_\d+\]|EXAMPLE_[A-Z]+_\d+")
MAY_NAME = re.compile(r"[^\W\d_]{2}")


class Entity(NamedTuple):
    start: int
    end: int
    label: str


class Recogniser(Protocol):
    def entities(self, texts: list[str]) -> list[list[Entity]]:
        """In each text, in order."""


class Named(NamedTuple):
    """The rows of a batch that name anyone, and by text what was found."""

    rows: Array
    found: Mapping[str, list[Found]]


NO_NAMES = Named(np.empty(0, np.int64), {})


def found_in(text: str, entities: Sequence[Entity]) -> list[Found]:
    """A place alone, such as a city, is no one's address."""
    taken = [own.span() for own in PLACEHOLDER.finditer(text)]
    entities = [
        e for e in entities if not any(e.start < end and start < e.end for start, end in taken)
    ]
    spans = [(*span, ADDRESS) for span in _addresses(text, entities)]
    # Streets are often named after people.
    free = [e for e in entities if not any(start <= e.start < end for start, end, _ in spans)]
    spans += [(*span, PERSON) for span in _people(text, free)]
    found = []
    for start, end, kind in spans:
        start += len(own := text[start:end]) - len(own.lstrip())
        if MAY_NAME.search(own):
            found.append(Found(start, start + len(own.strip()), kind, " ".join(own.split())))
    return found


@lru_cache(1000)
def spellings(name: str) -> re.Pattern[str]:
    """A whole name in any case, as in a file's name. A part of it only with its capital, or as all
    of a field: "will" and "rose" are words too."""
    words = [*map(re.escape, name.split())]
    parts = [own for own in name.split() if len(own) > 2 and own[0].isupper()] or [name]
    whole = [f"(?i:{JOINT.join(words)})"] * (len(words) > 1)
    alone = [rf"{re.escape(own)}|{re.escape(own.upper())}|^(?i:{re.escape(own)})$" for own in parts]
    return re.compile(rf"(?:(?<![A-Za-z])|(?<=\\[nrt]))(?:{'|'.join(whole + alone)})(?![A-Za-z])")


def _people(text: str, entities: Sequence[Entity]) -> list[tuple[int, int]]:
    """A model may take a rare name, or half of it, for a firm or a place."""
    found: list[tuple[int, int]] = []
    for at, (start, end, label) in enumerate(entities):
        is_half = " " not in text[start:end] and any(
            PEOPLE.fullmatch(own.label) and " " not in text[own.start : own.end]
            for own in entities[max(at - 1, 0) : at + 2]
            if text[min(end, own.end) : max(start, own.start)] == " "
        )
        if PEOPLE.fullmatch(label) or is_half or WITH_INITIAL.fullmatch(text, start, end):
            is_joined = (
                found
                and text[found[-1][1] : start] == " "
                and (is_half or " " not in text[slice(*found[-1])])
            )
            found.append((found.pop()[0] if is_joined else start, end))
    return found


def _addresses(text: str, entities: Sequence[Entity]) -> Iterator[tuple[int, int]]:
    places = {own.start: own.end for own in entities if PLACES.fullmatch(own.label)}
    for start, end, label in entities:
        if ADDRESSES.fullmatch(label):
            yield start, end
        if not (PEOPLE.fullmatch(label) or PLACES.fullmatch(label)):
            continue
        end = rest.end() if (rest := REST_OF_STREET.match(text, end)) else end
        before, after = (
            NUMBER_BEFORE.search(text, max(start - 9, 0), start),
            NUMBER_AFTER.match(text, end),
        )
        whole = _extended(text, end := after.end() if after else end, places)
        # "Leeds 3, Hull 1" and "Highway 101" are none.
        is_continued = (
            after and not YEAR.fullmatch(after[0]) and FLAT_OR_CODE.search(text, end, whole)
        )
        is_street = NAMES_STREET.search(text, start, end)
        if is_continued or (is_street and (before or (after and not ENGLISH.match(is_street[0])))):
            yield before.start() if before else start, whole


def _extended(text: str, end: int, places: dict[int, int]) -> int:
    while True:
        gap, code = BETWEEN.match(text, end), FLAT_OR_CODE.match(text, end)
        if not (later := code.end() if code else gap and places.get(gap.end())):
            return end
        end = later
