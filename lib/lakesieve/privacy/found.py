"""A piece of personal data in a text, and the words around it."""

import re
from typing import NamedTuple


class Found(NamedTuple):
    start: int
    end: int
    kind: str
    # The same for every spelling of one value.
    value: str
    # A doubtful find counts only if the same value is certain elsewhere in the record.
    certain: bool = True
    # Bare digits with no cue, which in a record that calculates are only a result.
    could_be_result: bool = False


def cue(english: str, chinese: str = "") -> re.Pattern[str]:
    """Whole English words in any case, also inside snake_case and camelCase names."""
    words = rf"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))(?i:{english})(?![a-z])"
    return re.compile(f"{words}|{chinese}" if chinese else words)


def follows(pattern: re.Pattern[str], text: str, start: int, reach: int = 40) -> bool:
    return bool(pattern.search(text, max(start - reach, 0), start))
