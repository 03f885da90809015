"""Newline and Unicode clean-up."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import takewhile
from operator import eq
from typing import ClassVar

import numpy as np
from pydantic import Field

from lakesieve.kernels import cleaning
from lakesieve.records.edits import Fields, edited, with_prose
from lakesieve.stages.checks import Check, Evidence, Outcome
from lakesieve.stages.kinds import RowStage
from lakesieve.stages.rows import Edits, Flag, Rows

# Composing comes last, since removing a character can bring a letter and its accent together.
FIXES: dict[str, Callable[[str], str]] = {
    "line_ends": cleaning.with_line_feeds,
    "control_characters": cleaning.without_controls,
    "zero_width": cleaning.without_zero_width,
    "unicode_form": cleaning.composed,
}
LINE = re.compile(r"[^\r\n]*+(?:\r{1,9}\n|\r|\n|\Z)")
CONTEXT = 12


class Clean(Check, RowStage):
    """Makes line ends and Unicode uniform in prompts, answers and documents. Indentation, blank
    lines, markup, tool calls, tool results and other columns stay as they are."""

    name = "clean"
    edits: ClassVar[bool] = True
    line_ends: bool = Field(True, description="Turn CRLF and CR into LF.")
    control_characters: bool = Field(
        True, description="Remove control characters, but not tabs, line and page breaks or ESC."
    )
    zero_width: bool = Field(
        True, description="Remove zero-width characters, but not where emoji or a script need them."
    )
    unicode_form: bool = Field(True, description="Compose letters and accents (NFC).")

    def fixes(self) -> dict[str, Callable[[str], str]]:
        return {reason: fix for reason, fix in FIXES.items() if getattr(self, reason)}

    def is_on(self) -> bool:
        return bool(self.fixes())

    def apply(self, rows: Rows) -> tuple[Rows, list[Flag]]:
        content, fixes, edits = rows.content, self.fixes(), Edits()
        suspects = np.unique(content.owners[cleaning.may_need_cleaning(content.texts)])

        def clean(row: int, field: str, text: str) -> str:
            for reason, fix in fixes.items():
                if (fixed := fix(text)) != text:
                    for before, after in _hunks(text, fixed):
                        edits.add(row, reason, field, before, after)
                    text = fixed
            return text

        def change(row: int, fields: Fields, names: tuple[str, ...]) -> Fields:
            after = {n: with_prose(fields.get(n), partial(clean, row, n)) for n in names}
            return {name: value for name, value in after.items() if value != fields.get(name)}

        return edits.applied(rows, edited(rows.batch, suspects, change, rows.options))

    def judge(self, evidence: Evidence) -> Outcome:
        return Outcome("pass", evidence.edit_tally())


def _hunks(before: str, after: str) -> Iterator[tuple[str, str]]:
    """The changed stretch of each changed line, with a little text on either side."""
    olds, news = LINE.findall(before), LINE.findall(after)
    for old, new in zip(olds, news, strict=True) if len(olds) == len(news) else [(before, after)]:
        if old != new:
            start = _shared(old, new)
            tail = max(_shared(old[start:][::-1], new[start:][::-1]) - CONTEXT, 0)
            start = max(start - CONTEXT, 0)
            yield old[start : len(old) - tail], new[start : len(new) - tail]


def _shared(one: str, other: str) -> int:
    return sum(takewhile(bool, map(eq, one, other)))
