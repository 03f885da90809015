"""HTML to text, in the fields that are declared to hold it."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import partial
from html.parser import HTMLParser

import numpy as np
from pydantic import Field

from lakesieve.records.edits import Fields, edited, with_prose
from lakesieve.records.layouts import folded
from lakesieve.records.options import Names
from lakesieve.stages.kinds import Check, Evidence, Outcome, RowStage
from lakesieve.stages.rows import Edits, Flag, Rows

UNSEEN = {"head", "script", "style", "template", "noscript", "svg"}
PARAGRAPHS = {"p", "pre", "blockquote", "table", "ul", "ol", "hr", *(f"h{n}" for n in range(1, 7))}
LINES = {"div", "li", "tr", "br", "dt", "dd", "section", "article", "header", "footer", "nav"}
GAPS = ["", " ", "\t", "\n", "\n\n"]
SPACES = re.compile(r"[ \t\r\n\f]+")


class Html(Check, RowStage):
    """Replaces markup by its text. No other field is ever parsed as HTML, so `a < b` and code
    samples are safe."""

    name = "html"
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


class _Text(HTMLParser):
    """Reads tags as a stream, so that deep nesting costs nothing."""

    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self.open: Counter[str] = Counter()
        self.gap = ""

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self.open[tag] += 1
        self.open["head"] *= tag != "body"
        self.part(tag)

    def handle_endtag(self, tag: str) -> None:
        self.open[tag] = max(self.open[tag] - 1, 0)
        self.part(tag)

    def part(self, tag: str) -> None:
        gap = (
            "\n\n" if tag in PARAGRAPHS else "\n" if tag in LINES else "\t" * (tag in ("td", "th"))
        )
        self.gap = max(self.gap, gap, key=GAPS.index)

    def handle_data(self, data: str) -> None:
        if any(self.open[tag] for tag in UNSEEN):
            return
        spaced = data if self.open["pre"] else SPACES.sub(" ", data)
        text = spaced if self.open["pre"] else spaced.strip(" ")
        if text != spaced and spaced.startswith(" "):
            self.gap = self.gap or " "
        if text:
            self.pieces += [self.gap if self.pieces else "", text]
            self.gap = " " * (text != spaced and spaced.endswith(" "))


def text_of(markup: str) -> str:
    parser = _Text()
    parser.feed(markup)
    parser.close()
    return "".join(parser.pieces)
