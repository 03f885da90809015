"""Writing a run's part of the tables that hold no text, ready to be committed."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
from pyspark.sql import functions as F

from lakesieve.engine import parts
from lakesieve.engine.parts import Written
from lakesieve.jobs.judging import Judged
from lakesieve.lake.publish import Run
from lakesieve.lake.tables import (
    BY_RUN,
    METRICS,
    SIGNAL_COLUMNS,
    SIGNALS,
    SKETCHES,
)
from lakesieve.stages.kinds import Outcome
from lakesieve.stages.workspace import Workspace


class Place(NamedTuple):
    folder: Path
    schema: pa.Schema


def write_tables(judged: Judged, run: Run, workspace: Workspace) -> dict[str, Written]:
    """The tables that are made of keys alone."""
    frames, written = dict(judged.tables), {}
    if set(SIGNAL_COLUMNS.names) <= set(judged.rows.columns):
        frames[SIGNALS.name] = judged.rows.where(~F.col("_unread") & ~F.col("_published"))
    for table in BY_RUN:
        if table.name in frames:
            own = frames[table.name].withColumn("run_id", F.lit(run.id)).select(*table.schema.names)
            # Hashes do not compress.
            written[table.name] = workspace.engine.write(own, workspace.folder(), table != SKETCHES)
    return written


def write_metrics(
    counts: Mapping[str, int], outcomes: Mapping[str, Outcome], run: Run, workspace: Workspace
) -> Written:
    groups: list[tuple[str, str | None, Mapping[str, float]]] = [("rows", None, counts)]
    for check, outcome in outcomes.items():
        groups += [
            (check, None, outcome.metrics),
            *((check, *own) for own in outcome.slices.items()),
        ]
    rows = [
        {"run_id": run.id, "check": check, "metric": metric, "slice": part, "value": float(value)}
        for check, part, metrics in groups
        for metric, value in metrics.items()
    ]
    place = place_for(workspace, list(METRICS.schema))
    parts.write_parts(*place, True, iter([pa.RecordBatch.from_pylist(rows, METRICS.schema)]))
    return parts.written(*place)


def place_for(workspace: Workspace, fields: list[pa.Field]) -> Place:
    (folder := workspace.folder()).mkdir()
    return Place(folder, pa.schema(fields))
