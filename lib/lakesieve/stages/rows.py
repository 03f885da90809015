"""A batch of rows on its way through the fused pass."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

import pyarrow as pa

from lakesieve.kernels.shingles import Segments
from lakesieve.kernels.tokens import Tokens, tokenize
from lakesieve.records.content import Content, content_of
from lakesieve.records.options import Reading


class Flag(NamedTuple):
    """What a row stage found in, or did to, the batch's n-th row."""

    row: int
    reason: str
    action: Literal["drop", "edit", "review"]
    detail: str


@dataclass(frozen=True)
class Rows:
    """The source's columns and `_shape`. Stages share one view and one tokenization of them."""

    batch: pa.RecordBatch
    options: Reading = field(default_factory=Reading)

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
