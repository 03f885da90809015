"""What the runner is handed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pyspark.sql import DataFrame

from lakesieve.jobs.settings import Settings
from lakesieve.records.options import Reading
from lakesieve.stages.kinds import Check, Scrubber, named_stages, scrubber_of


@dataclass(frozen=True)
class Job:
    name: str
    checks: Sequence[Check]
    settings: Settings
    # An audit only reports: its findings are for review, and `data` is never touched.
    audit: bool = False
    # The DataFrames that stand where the settings name a reference.
    frames: Mapping[str, DataFrame] = field(default_factory=dict)

    @property
    def options(self) -> Reading:
        return self.settings.without_answers() if self.audit else self.settings

    @property
    def scrubber(self) -> Scrubber:
        return scrubber_of(stage for _, stage in named_stages(self.checks))

    def needed_columns(self) -> list[str]:
        own = self.settings
        named = [*own.text, *own.group, *filter(None, [own.id, own.label, own.time])]
        return named + [name for check in self.checks for name in check.needed_columns()]
