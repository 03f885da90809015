"""Newline and Unicode clean-up."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from pydantic import Field

from lakesieve.kernels import cleaning
from lakesieve.records.edits import edited
from lakesieve.stages.kinds import Check, Evidence, Outcome, RowStage, Stage
from lakesieve.stages.rows import Flag, Rows

# Composing comes last, since removing a character can bring a letter and its accent together.
FIXES: dict[str, Callable[[str], str]] = {
    "line_ends": cleaning.with_line_feeds,
    "control_characters": cleaning.without_controls,
    "zero_width": cleaning.without_zero_width,
    "unicode_form": cleaning.composed,
}


class Clean(Check, RowStage):
    """Makes line ends and Unicode uniform in prompts, answers and documents. Indentation, blank
    lines, markup, tool calls, tool results and other columns stay as they are."""

    name = "clean"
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

    def stages(self) -> Sequence[Stage]:
        return [self] if self.fixes() else []

    def apply(self, rows: Rows) -> tuple[Rows, list[Flag]]:
        content, fixes = rows.content, self.fixes()
        suspects = np.unique(content.owners[cleaning.may_need_cleaning(content.texts)])
        changed: dict[tuple[int, str], dict[str, None]] = {}

        def clean(row: int, field: str, text: str) -> str:
            for reason, fix in fixes.items():
                if (fixed := fix(text)) != text:
                    changed.setdefault((row, reason), {})[field] = None
                    text = fixed
            return text

        batch = edited(rows.batch, suspects, clean, rows.options) if len(suspects) else None
        flags = [
            Flag(row, reason, "edit", f"in {', '.join(fields)}")
            for (row, reason), fields in changed.items()
        ]
        return replace(rows, batch=batch) if flags else rows, flags

    def judge(self, evidence: Evidence) -> Outcome:
        return Outcome("pass", {"edits": evidence.count("edit"), **evidence.by_reason()})
