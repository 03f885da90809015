"""The stage that looks for leaks, once the references are indexed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakesieve.engine.parts import Written
from lakesieve.kernels.buffers import as_numpy, listed
from lakesieve.kernels.jit import Array
from lakesieve.matching.leaks.findings import LATE, LEAK, NO_TIME, matched
from lakesieve.matching.leaks.index import Index
from lakesieve.matching.leaks.reasons import REASONS, Bars
from lakesieve.matching.leaks.search import leaks
from lakesieve.matching.leaks.texts import Texts
from lakesieve.records import groups, times
from lakesieve.records.content_kinds import CODE
from lakesieve.stages.kinds import Matched, MatchStage
from lakesieve.stages.rows import Rows
from lakesieve.stages.workspace import Workspace

# Beside vectors, words alone have to be this much more telling. Encoders know little of code.
BESIDE_VECTORS = 1.25


@dataclass(frozen=True)
class LeakSearch(MatchStage):
    index: Index | None
    items: Written
    references: Sequence[str]
    bars: Bars
    cutoff: int | None
    # The reasons that remove a row.
    dropped: Sequence[str]
    # Another search, whose leaks count where this one has none.
    more: Callable[[DataFrame, Workspace], DataFrame] | None = None

    columns: ClassVar[pa.Schema] = pa.schema(
        {"_leaks": pa.list_(LEAK), "_groups": pa.list_(pa.string())}
    )

    def describe(self, rows: Rows) -> dict[str, Any]:
        found = [self._repeats(rows, self.index)] if self.index else []
        found += [] if self.cutoff is None else [self._untimely(rows, self.cutoff)]
        return {
            "_leaks": listed(found, len(rows)),
            "_groups": groups.of_rows(rows.batch, rows.options),
        }

    def _repeats(self, rows: Rows, index: Index) -> tuple[Array, pa.Array]:
        strictness = (
            np.where(rows.kinds == CODE, 1, BESIDE_VECTORS) if self.more else np.ones(len(rows))
        )
        own = leaks(Texts.of(rows), index, self.bars, strictness)
        reasons, passages = pa.array(REASONS).take(own.reasons), pa.array(own.passages, pa.string())
        fields = [own.items, reasons, own.scores, passages]
        return own.rows, pa.StructArray.from_arrays(fields, fields=list(LEAK))

    def _untimely(self, rows: Rows, cutoff: int) -> tuple[Array, pa.Array]:
        own = times.of_rows(rows.batch, rows.options)
        chosen = np.flatnonzero(as_numpy(pc.greater(own, cutoff).fill_null(True)))
        own, limit = own.take(chosen), f"is after the cut-off, {times.shown(cutoff)}"
        written = own.cast(times.AWARE).cast(pa.string())
        fields = [
            pa.nulls(len(own), pa.int64()),
            pc.if_else(own.is_valid(), LATE, NO_TIME),
            pc.if_else(own.is_valid(), 1.0, None),
            pc.binary_join_element_wise(written, limit, " ").fill_null("the time is blank"),
        ]
        return chosen, pa.StructArray.from_arrays(fields, fields=list(LEAK))

    def match(self, rows: DataFrame, workspace: Workspace) -> Matched:
        workspace.announce("gathering leaks")
        new, items = rows.where(~F.col("_published")), workspace.engine.read(self.items)
        more = self.more(new, workspace) if self.more else None
        found = matched(new, items, self.references, self.dropped, workspace, more)
        found.state["crowded", None, None] = self.index.crowded_anchors() if self.index else 0
        if self.cutoff is not None:
            found.state["cutoff", None, times.shown(self.cutoff)] = 1
        return found
