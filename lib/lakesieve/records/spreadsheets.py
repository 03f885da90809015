"""CSV in which no cell is taken for a formula."""

import csv
import io
import re
from collections.abc import Iterable
from typing import Any

FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]")
# A spreadsheet's cell holds 32,767 characters, and counts some as two.
MOST_CHARACTERS = 16_000


def lines(rows: Iterable[Iterable[Any]]) -> str:
    """Quoted, so that a semicolon starts no cell where that is the usual separator."""
    csv.writer(text := io.StringIO(), quoting=csv.QUOTE_ALL).writerows(
        map(_cell, own) for own in rows
    )
    return text.getvalue()


def _cell(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    cut = value[:MOST_CHARACTERS] + "…" * (len(value) > MOST_CHARACTERS)
    return "'" * bool(FORMULA.match(value)) + cut
