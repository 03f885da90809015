"""HTML to text, in the fields that are declared to hold it."""

from collections.abc import Sequence
from functools import partial
from typing import ClassVar

import numpy as np
from pydantic import Field

from lakesieve.kernels.markup import text_of
from lakesieve.records.edits import Fields, edited, with_prose
from lakesieve.records.layouts import folded
from lakesieve.records.options import Names
from lakesieve.stages.checks import Check, Evidence, Outcome
from lakesieve.stages.kinds import RowStage
from lakesieve.stages.rows import Edits, Flag, Rows


class Html(Check, RowStage):
    """Replaces markup by its text. No other field is ever parsed as HTML, so `a < b` and code
    samples are safe."""

    name = "html"
    edits: ClassVar[bool] = True
    fields: Names = Field((), description="The fields that hold HTML.")

    def is_on(self) -> bool:
        return bool(self.fields)

    def apply(self, rows: Rows) -> tuple[Rows, list[Flag]]:
        declared, edits = set(map(folded, self.fields)), Edits()

        def convert(row: int, field: str, markup: str) -> str:
            text = text_of(markup) if "<" in markup or "&" in markup else markup
            if text != markup:
                edits.add(row, "html", field, markup, text)
            return text

        def change(row: int, fields: Fields, _: Sequence[str]) -> Fields:
            names = [name for name in fields if folded(name) in declared]
            return {name: with_prose(fields[name], partial(convert, row, name)) for name in names}

        return edits.applied(rows, edited(rows.batch, np.arange(len(rows)), change, rows.options))

    def judge(self, evidence: Evidence) -> Outcome:
        if edits := evidence.count("edit"):
            return Outcome("pass", {"edits": edits})
        return Outcome("warn", {"edits": 0}, f"no HTML was found in {', '.join(self.fields)}")
