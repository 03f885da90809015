"""Checks declare stages; the runner, which names no check, runs them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import pyarrow as pa

from lakesieve.records.options import Frozen
from lakesieve.stages.rows import Flag, Rows

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from lakesieve.stages.workspace import Workspace

Status = Literal["pass", "warn", "fail", "error", "skipped"]
# The check that a record which could not be read is put down to.
READING_CHECK = "validity"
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


@dataclass
class Evidence:
    """All that a check is judged on."""

    input_rows: int
    # Rows by (action, reason) of this check's findings.
    findings: Counter[tuple[str | None, str]] = field(default_factory=Counter)
    # The merged state of this check's measure.
    state: Counter[str] = field(default_factory=Counter)

    def count(self, action: str) -> int:
        return sum(rows for (own, _), rows in self.findings.items() if own == action)

    def by_reason(self) -> dict[str, float]:
        return {reason: rows for (_, reason), rows in sorted(self.findings.items(), key=str)}

    def share(self, rows: float) -> float:
        return rows / max(self.input_rows, 1)


@dataclass(frozen=True)
class Outcome:
    status: Status
    metrics: dict[str, float]
    message: str | None = None


class RowStage(ABC):
    """Edits or flags each row by itself."""

    @abstractmethod
    def apply(self, rows: Rows) -> tuple[Rows, list[Flag]]: ...


class TableStage(ABC):
    """Works on the whole table, from columns that it computes in the pass that reads the rows."""

    columns: ClassVar[pa.Schema]

    @abstractmethod
    def describe(self, rows: Rows) -> dict[str, Any]: ...


class MatchStage(TableStage):
    """Relates rows to other rows."""

    @abstractmethod
    def match(self, rows: DataFrame, workspace: Workspace) -> DataFrame:
        """Findings, as `MATCHES`, on the rows still standing. A `_published` row must stay."""


class Measure(TableStage):
    """Sums up the rows that are kept, as counts that merge by adding."""

    @abstractmethod
    def measure(self, described: pa.Table) -> Counter[str]: ...


Stage = RowStage | MatchStage | Measure


class Check(Frozen):
    """Settings, and a docstring that explains the check to users."""

    name: ClassVar[str]

    def stages(self) -> Sequence[Stage]:
        """Most checks are their own one stage. With no stages a check is skipped."""
        return [self] if isinstance(self, RowStage | MatchStage | Measure) else []

    def needed_columns(self) -> Sequence[str]:
        return ()

    @abstractmethod
    def judge(self, evidence: Evidence) -> Outcome: ...
