"""What the runner is handed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pyspark.sql import DataFrame, SparkSession

from lakesieve.jobs.settings import Settings
from lakesieve.records.options import Reading
from lakesieve.stages.checks import Check, named_stages
from lakesieve.stages.kinds import Scrubber, scrubber_of
from lakesieve.storage.places import Place


class Target(NamedTuple):
    """A Delta table that takes the place of the lake's `data`."""

    path: Place
    append: bool
    # Who writes, and the number of the write; by default the writer's next.
    writer: str
    serial: int | None = None


@dataclass(frozen=True)
class Job:
    name: str
    checks: Sequence[Check]
    settings: Settings
    # An audit only reports: its findings are for review, and `data` is never touched.
    audit: bool = False
    # The DataFrames that stand where the settings name a reference.
    frames: Mapping[str, DataFrame] = field(default_factory=dict)
    # Whether records are stored as they come, and the checks that then only measure.
    as_is: bool = False
    measuring: frozenset[str] = frozenset()
    target: Target | None = None
    # Whether it only sums rows up. It then spares the search for equal ids.
    is_summary: bool = False
    # Whether an audit comes back to the rows' text.
    rereads: bool = False
    # Whether its sources are the lake's own rows.
    revises: bool = False
    # How the lake that it reads was redacted, if it has nothing to redact itself.
    inherited_redaction: Mapping[str, Any] | None = None

    @property
    def appends(self) -> bool:
        return self.target.append if self.target else self.settings.append and not self.audit

    @property
    def options(self) -> Reading:
        if self.as_is:
            return self.settings.unconverted(needs_layout=bool(self.measuring - {"balance"}))
        return self.settings.without_answers() if self.audit else self.settings

    @property
    def scrubber(self) -> Scrubber:
        return scrubber_of(stage for _, stage in named_stages(self.checks))

    @property
    def redaction(self) -> Mapping[str, Any] | None:
        return self.scrubber.policy() or self.inherited_redaction

    def session(self, sources: Sequence[object]) -> SparkSession | None:
        """That of the DataFrames that it was given."""
        frames = (own for own in [*sources, *self.frames.values()] if isinstance(own, DataFrame))
        return next((frame.sparkSession for frame in frames), None)

    def needed_columns(self) -> list[str]:
        own = self.settings
        named = [*own.text, *own.group, *filter(None, [own.id, own.label, own.time])]
        return named + [name for check in self.checks for name in check.needed_columns()]
