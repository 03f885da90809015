"""A batch of rows on its way through the fused pass."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import pyarrow as pa

from lakesieve.kernels.jit import Array
from lakesieve.kernels.repetition import repetition
from lakesieve.kernels.shingles import Segments
from lakesieve.kernels.text_counts import text_counts
from lakesieve.kernels.tokens import Tokens, tokenize
from lakesieve.records import json_text
from lakesieve.records.content import Content, content_of
from lakesieve.records.content_kinds import kinds_of
from lakesieve.records.options import Reading


class Flag(NamedTuple):
    """What a row stage found in, or did to, the batch's n-th row."""

    row: int
    reason: str
    # With none, the row is only counted.
    action: Literal["drop", "edit", "review"] | None
    detail: str


@dataclass(frozen=True)
class Rows:
    """The source's columns and `_shape`. What several stages need of them is computed once."""

    batch: pa.RecordBatch
    options: Reading = field(default_factory=Reading)
    # A value for each row, by name, from earlier stages. A stage's `columns` are kept as keys.
    notes: dict[str, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return int(self.batch.num_rows)

    @cached_property
    def content(self) -> Content:
        return content_of(self.batch, self.options)

    @cached_property
    def segments(self) -> Segments:
        return self.content.segments

    @cached_property
    def tokens(self) -> Tokens:
        return tokenize(self.content.texts)

    @cached_property
    def counts(self) -> Array:
        return text_counts(self.content.texts)

    @cached_property
    def repetition(self) -> Array:
        return repetition(self.tokens)

    @cached_property
    def kinds(self) -> Array:
        return kinds_of(self.content, self.counts)


class Edits:
    """Collects changes into one finding for each row and reason, whose detail is the diff."""

    def __init__(self) -> None:
        self._hunks: dict[tuple[int, str], list[dict[str, str]]] = {}

    def add(self, row: int, reason: str, field: str, before: str, after: str) -> None:
        hunk = {"field": field, "before": before, "after": after}
        self._hunks.setdefault((row, reason), []).append(hunk)

    def applied(self, rows: Rows, batch: pa.RecordBatch) -> tuple[Rows, list[Flag]]:
        flags = [Flag(*key, "edit", json_text.dumps(hunks)) for key, hunks in self._hunks.items()]
        return replace(rows, batch=batch) if flags else rows, flags
