"""What a check is: its settings, the evidence that it is judged on, and its outcome."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, NamedTuple

from lakesieve.records.options import Frozen
from lakesieve.stages.kinds import NamedStage, Stage

Status = Literal["pass", "warn", "fail", "error", "skipped"]
MOST_NOTES = 5
DIMENSIONS = (
    *("validity", "uniqueness", "leakage", "privacy"),
    *("text quality", "labels", "balance", "diversity"),
)


@dataclass
class Evidence:
    """All that a check is judged on."""

    input_rows: int
    # The run's checks, in order.
    steps: Sequence[str]
    # Whether the check only reports, so that every row stays whatever it finds.
    audit: bool
    # Whether records are stored as they came.
    as_is: bool
    # This check's part of the summary of the last run that published.
    earlier: Mapping[str, Any]
    # The metrics of the rows and of the checks before this one, as `CHECK.METRIC`.
    figures: dict[str, float]
    # Rows by (action, reason) of this check's findings.
    findings: Counter[tuple[str | None, str]] = field(default_factory=Counter)
    # What this check's stages summed up.
    state: Counter[Any] = field(default_factory=Counter)
    # What it left in the workspace's `facts`.
    facts: Any = None

    def count(self, action: str) -> int:
        return sum(rows for (own, _), rows in self.findings.items() if own == action)

    def by_reason(self) -> dict[str, float]:
        reasons: dict[str, float] = {}
        for (_, reason), rows in sorted(self.findings.items(), key=lambda item: item[0][1]):
            reasons[reason] = reasons.get(reason, 0) + rows
        return reasons

    def tally(self) -> dict[str, float]:
        return {"drops": self.count("drop"), "marks": self.count("review"), **self.by_reason()}

    def edit_tally(self) -> dict[str, float]:
        return {"edits": self.count("edit"), **self.by_reason()}

    def share(self, rows: float) -> float:
        return rows / max(self.input_rows, 1)


class Score(NamedTuple):
    # From 0 to 1, and how it was worked out, in words.
    share: float
    formula: str


class Grid(NamedTuple):
    """A table for the report. In a matrix, a row starts with its name, and the rest is shaded."""

    columns: list[str]
    rows: list[list[Any]]
    is_matrix: bool = False


@dataclass(frozen=True)
class Outcome:
    status: Status
    metrics: dict[str, float]
    message: str | None = None
    # More for the summary, and metrics by slice.
    details: dict[str, Any] | None = None
    slices: dict[str, dict[str, float]] = field(default_factory=dict)
    # A few rows for other tables of the lake, by name.
    tables: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    # For the report: scores by dimension, and by title the counts of a bar chart, or a table.
    scores: dict[str, Score] = field(default_factory=dict)
    charts: dict[str, dict[str, float]] = field(default_factory=dict)
    grids: dict[str, Grid] = field(default_factory=dict)
    # Points, each with the number of its group.
    maps: dict[str, list[tuple[float, float, int]]] = field(default_factory=dict)
    # For the run's folder, by name.
    files: dict[str, bytes] = field(default_factory=dict)


class Check(Frozen):
    """Settings, and a docstring that explains the check to users."""

    name: ClassVar[str]
    # For the report: what to do when it warns or fails, and the dimension whose score its
    # findings lower, if they have one of the `scored` actions.
    advice: ClassVar[str] = "Look at this check's findings and figures below."
    dimension: ClassVar[str | None] = None
    scored: ClassVar[tuple[str, ...]] = ("drop", "review")
    skipped_note: ClassVar[str | None] = None
    # The flag that turns it on, if a lake that it has guarded takes no append without it.
    guarding_flag: ClassVar[str | None] = None
    # Whether what it stores is of all the lake's rows, and so builds on what it stored before.
    sums_all_rows: ClassVar[bool] = False
    # Whether an append has to read all the published rows for it.
    needs_held_rows: ClassVar[bool] = False

    def is_on(self) -> bool:
        return bool(getattr(self, "enabled", True))

    def stages(self) -> Sequence[Stage]:
        """Most checks are their own one stage. With no stages a check is skipped."""
        return [self] if isinstance(self, Stage) and self.is_on() else []

    def reasons(self) -> Sequence[str]:
        """Those that are among its metrics only when some row has them."""
        return ()

    def needed_columns(self) -> Sequence[str]:
        return ()

    @abstractmethod
    def judge(self, evidence: Evidence) -> Outcome: ...


def named_stages(checks: Iterable[Check]) -> list[NamedStage]:
    """Every stage in running order, with the name of its check."""
    return [(check.name, stage) for check in checks for stage in check.stages()]


def message_of(notes: Sequence[str]) -> str | None:
    """The first few, and how many more there are."""
    more = [f"and {len(notes) - MOST_NOTES} more"] * (len(notes) > MOST_NOTES)
    return "; ".join([*notes[:MOST_NOTES], *more]) or None


def ran(check: str, summarised: Mapping[str, Any]) -> bool:
    """Whether it was on, by the `checks` of a run's summary."""
    return bool(summarised.get(check, {}).get("status", "skipped") != "skipped")
