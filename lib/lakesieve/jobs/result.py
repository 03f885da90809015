"""What a job returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame

from lakesieve.engine.base import Engine
from lakesieve.errors import InputError
from lakesieve.lake.tables import (
    BY_RUN,
    DATA,
    FINDINGS,
    METRICS,
    QUARANTINE,
    REFERENCE_ITEMS,
    SIGNALS,
    Table,
)
from lakesieve.storage.places import Place


@dataclass(frozen=True)
class Result:
    """The tables as this run left them, whatever later runs do."""

    lake: Place
    summary: dict[str, Any] = field(repr=False)
    _engine: Engine = field(repr=False)
    _versions: Mapping[str, tuple[Place, int]] = field(repr=False)
    _data_schema: pa.Schema = field(repr=False)

    @cached_property
    def data(self) -> DataFrame:
        """All accepted rows. Empty if none were published, lest old rows be taken for new."""
        if not self.summary["published"]:
            return self._engine.empty(self._data_schema)
        return self._read(DATA)

    @cached_property
    def quarantine(self) -> DataFrame:
        """The rows that this run removed."""
        return self._own(QUARANTINE)

    @cached_property
    def findings(self) -> DataFrame:
        """Why this run removed, edited or marked each row."""
        return self._own(FINDINGS)

    @cached_property
    def metrics(self) -> DataFrame:
        return self._own(METRICS)

    @cached_property
    def signals(self) -> DataFrame:
        """The figures of each readable row; empty if the job measures none."""
        return self._own(SIGNALS)

    @cached_property
    def reference_items(self) -> DataFrame:
        """Each item of the references, and whether it is clean."""
        return self._own(REFERENCE_ITEMS)

    @property
    def tables(self) -> dict[str, Place]:
        """Where each table is that the lake has."""
        return {name: place for name, (place, _) in self._versions.items()}

    def table(self, name: str) -> DataFrame:
        """This run's rows of another table of the lake, such as `consensus` or `annotators`."""
        if not (found := [own for own in BY_RUN if own.name == name]):
            raise InputError(f"{name!r} is not one of {', '.join(own.name for own in BY_RUN)}")
        return self._own(found[0])

    def _read(self, table: Table) -> DataFrame:
        return self._engine.read_delta(*self._versions[table.name])

    def _own(self, table: Table) -> DataFrame:
        if table.name not in self._versions:
            return self._engine.empty(table.schema)
        rows = self._read(table)
        return rows.where(rows["run_id"] == self.summary["run_id"])
