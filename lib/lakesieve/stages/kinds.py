"""The kinds of stage that checks declare. The runner, which names no check, runs them."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from lakesieve.records.options import Reading, Reference
from lakesieve.stages.rows import Flag, Rows
from lakesieve.stages.workspace import Workspace

# The check that a record which could not be read is put down to.
READING_CHECK = "validity"
# The rows that no check has removed.
STANDING = "_reason IS NULL"
# Notes on the rows that a reviewer has kept, which only a gate may then remove. Until ids are
# unique, a row is `PARDONED` if it may be one of the `KEPT_IDS`. Any decision settles its marks.
PARDONED, KEPT_IDS, SETTLED = "_pardoned", "_kept_ids", "_settled"
# How the detail of a finding starts that proposes a label.
SUGGESTED = "Suggested label: "
# Those that were restored as duplicates. In any order of the rows, the other copy stays too.
YIELDING_IDS = "_yielding_ids"
# Published rows that a run is going over again.
HELD = "_held"
# Notes: the `_source` that a lake's row came with, and a row's length by a model's tokenizer.
ORIGIN, MODEL_TOKENS = "_origin", "_model_tokens"
# Where it is not null, it takes the place of a row's merit among its duplicates.
PREFERENCE = "_preference"
# Between the id of a row and the number of its copy.
REPEAT = "~repeat"
# What a match stage returns. With no action, a row is only counted.
MATCHES = pa.schema(
    {
        "_row": pa.int64(),
        "_id": pa.string(),
        "reason": pa.string(),
        "action": pa.string(),
        "score": pa.float64(),
        "related_row": pa.int64(),
        "related_id": pa.string(),
        "detail": pa.string(),
    }
)


class Stage:
    # What it adds to the rows' keys.
    columns: ClassVar[pa.Schema] = pa.schema([])
    # Whether a row that it would remove stays, marked, if a reviewer has kept it.
    can_be_overruled: ClassVar[bool] = True

    def stored_types(self) -> Mapping[str, pa.DataType]:
        """By folded name, types that it makes sure of in every row that is kept."""
        return {}


NamedStage = tuple[str, Stage]
# Maps a kernel, which gives that schema, over the sources.
Scan = Callable[[Callable[[Rows], pa.RecordBatch], pa.Schema], DataFrame]


class RowStage(Stage, ABC):
    """Edits or flags each row by itself, and may add notes."""

    # A stage that edits is also applied to references, so that they are compared like for like.
    edits: ClassVar[bool] = False
    # Whether it gets the note `_id`, in which equal records do not differ yet.
    needs_ids: ClassVar[bool] = False
    # Whether it spends far longer in Python than parsing a row takes.
    is_slow: ClassVar[bool] = False

    def prepared(self, scan: Scan, workspace: Workspace) -> "RowStage":
        """The stage that takes its place, if it has to see all the rows first."""
        return self

    @abstractmethod
    def apply(self, rows: Rows) -> tuple[Rows, list[Flag]]: ...


class Scrubber:
    """How text that no row stage sees gets into the lake. This one lets it through as it is."""

    def policy(self) -> dict[str, Any] | None:
        """What it removes. All runs of one lake must agree on that."""
        return None

    def safe_text(self, text: str) -> str:
        return text

    def safe_diff(self, detail: str, touched: bool) -> str:
        """For an edit made before this stage saw the row, which it then `touched` or not."""
        return detail

    def safe_raw(self, raw: bytes) -> str | None:
        return raw.decode(errors="backslashreplace")

    def safe_ids(self, ids: pa.Array, edited: pa.Array) -> pa.Array:
        """`edited` is the same column after the row stages."""
        return ids


class TableStage(Stage):
    """Works on the whole table, from columns that it computes in the pass that reads the rows."""

    describes_published: ClassVar[bool] = False

    def describe(self, rows: Rows) -> dict[str, Any]:
        return {}


@dataclass(frozen=True)
class Matched:
    # As `MATCHES`.
    findings: DataFrame
    state: Counter[Any] = field(default_factory=Counter)
    # `_row`, and each of the stage's `added_columns` as `_added_NAME`.
    added: DataFrame | None = None
    # This run's rows of other tables of the lake, by name.
    tables: Mapping[str, DataFrame] = field(default_factory=dict)
    # `_row`, and how many `_copies` of it to publish. A row that is not here is not sampled.
    copies: DataFrame | None = None


class MatchStage(TableStage, ABC):
    """Relates rows to other rows."""

    # Whether it also gets the rows that its own row stage dropped.
    sees_own_drops: ClassVar[bool] = False
    # Or those that any did.
    sees_all: ClassVar[bool] = False

    def added_columns(self) -> Mapping[str, pa.DataType]:
        """The columns that it gives `data`."""
        return {}

    @abstractmethod
    def match(self, rows: DataFrame, workspace: Workspace) -> Matched:
        """Of the rows still standing. A `_published` row must stay."""


class Sketching(MatchStage):
    """Also relates new rows to published ones. The lake stores each row's sketch, and an append
    reads back only the rows whose sketch shares a key with a new row's."""

    # Whether an append with other settings is refused. Otherwise the lake is sketched anew.
    is_binding: ClassVar[bool] = True
    describes_published: ClassVar[bool] = True

    def reads(self, column: str) -> bool:
        """Whether a published row's sketch depends on this column."""
        return True

    @abstractmethod
    def sketch_settings(self, options: Reading) -> dict[str, Any]:
        """All that its sketches depend on, by the names of the flags."""

    @abstractmethod
    def sketches(self, rows: DataFrame, workspace: Workspace) -> DataFrame:
        """`_id`, and `keys` as an array of numbers."""


class SideTable(NamedTuple):
    """The keys of a table that is read beside the sources, and the workspace that has its text."""

    rows: DataFrame
    workspace: Workspace


# Reads a reference through the editing stages and the given one.
SideReader = Callable[[Reference, TableStage], AbstractContextManager[SideTable]]


class FitStage(Stage, ABC):
    """Learns from other tables before the sources are read."""

    @abstractmethod
    def fitted(self, read: SideReader, workspace: Workspace) -> Stage:
        """The stage that takes its place."""


class Measure(TableStage, ABC):
    """Sums up the rows that are kept, as counts that merge by adding."""

    @abstractmethod
    def measure(self, described: pa.Table) -> Counter[str]: ...


class Survey(TableStage, ABC):
    """Sums up all the rows, the removed and the `_published` ones too."""

    @abstractmethod
    def survey(self, rows: DataFrame, workspace: Workspace) -> Counter[Any]: ...


def marked(rows: DataFrame, reason: str | Column, action: str | None) -> DataFrame:
    """A finding, as `MATCHES`, for each new row of a frame that has a `detail`."""
    fixed = {"reason": F.lit(reason), "action": F.lit(action).cast("string")}
    absent = {"score": "double", "related_row": "long", "related_id": "string"}
    fixed |= {n: F.lit(None).cast(kind) for n, kind in absent.items() if n not in rows.columns}
    return rows.where(~F.col("_published")).withColumns(fixed).select(*MATCHES.names)


def scrubber_of(stages: Iterable[object]) -> Scrubber:
    return next((stage for stage in stages if isinstance(stage, Scrubber)), Scrubber())
