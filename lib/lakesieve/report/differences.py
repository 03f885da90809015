"""Two texts with what differs between them marked."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import count, takewhile
from operator import eq
from typing import NamedTuple

from lakesieve.records.display import Shown, Turn

# A word, or any other character, since Chinese has no spaces.
PIECE = re.compile(r"[^\W\u2e80-\U0003ffff]+|.", re.DOTALL)
SYMBOLS = {"\r": "⟨CR⟩", "\t": "⟨tab⟩", "\n": "↵\n"}
CONTEXT, COMPARED_TURNS = 200, 10


class Stretch(NamedTuple):
    text: str
    differs: bool = False


Marked = list[tuple[str, list[Stretch]]]


def plain(text: str, most: int) -> list[Stretch]:
    left = len(text) - most
    more = f" … ({left:,} more characters)" if left > 0 else ""
    return [Stretch(text[:most] + more)]


def compared(one: str, other: str, most: int) -> tuple[list[Stretch], list[Stretch]]:
    """At most so many characters of each, from shortly before the first difference."""
    shared = sum(1 for _ in takewhile(bool, map(eq, one, other)))
    start = shared - CONTEXT if one != other and shared > most - CONTEXT else 0
    first, second = (PIECE.findall(text[start : start + most]) for text in (one, other))
    left, right = ([Stretch("… " * bool(start))] for _ in range(2))
    for kind, a, b, c, d in SequenceMatcher(None, first, second).get_opcodes():
        left.append(Stretch("".join(first[a:b]), kind != "equal"))
        right.append(Stretch("".join(second[c:d]), kind != "equal"))
    left, right = left + plain(one[start + most :], 0), right + plain(other[start + most :], 0)
    return [own for own in left if own.text], [own for own in right if own.text]


def side_by_side(one: Shown, other: Shown | None, most: int) -> tuple[Marked, Marked]:
    """Each turn's role and text. Turns of the same role and number are compared."""
    keyed = [_by_role(own.turns if own else []) for own in (one, other)]
    left, right = ({key: plain(text, most) for key, text in own.items()} for own in keyed)
    for key in [key for key in left if key in right][:COMPARED_TURNS]:
        left[key], right[key] = compared(keyed[0][key], keyed[1][key], most)
    first, second = ([(role, text) for (role, _), text in own.items()] for own in (left, right))
    return first, second


def _by_role(turns: list[Turn]) -> dict[tuple[str, int], str]:
    numbers: defaultdict[str, Iterator[int]] = defaultdict(count)
    return {(own.role, next(numbers[own.role])): own.text for own in turns}


def visible(text: str) -> str:
    """For a stretch that an edit changed, which is often one that cannot be seen."""
    return "".join(
        SYMBOLS.get(char)
        or (f"⟨U+{ord(char):04X}⟩" if unicodedata.category(char) in ("Cc", "Cf", "Mn") else char)
        for char in text
    )
