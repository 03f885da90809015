"""Writing a run's part of the tables that hold no text, ready to be committed."""

from collections.abc import Mapping

import pyarrow as pa
from pyspark.sql import functions as F

from lakesieve.engine import parts
from lakesieve.engine.parts import Written
from lakesieve.jobs.judging import Judged
from lakesieve.lake.publish import Run
from lakesieve.lake.tables import (
    ANSWERS,
    BY_RUN,
    METRICS,
    SIGNAL_COLUMNS,
    SIGNALS,
    SKETCHES,
)
from lakesieve.stages.checks import Outcome
from lakesieve.stages.workspace import Workspace


def write_tables(judged: Judged, run: Run, workspace: Workspace) -> dict[str, Written]:
    """The tables that are made of keys alone."""
    frames, written = dict(judged.tables), {}
    if set(SIGNAL_COLUMNS.names) <= set(judged.rows.columns):
        frames[SIGNALS.name] = judged.rows.where(~F.col("_unread") & ~F.col("_published"))
    for table in BY_RUN:
        if table.name in frames:
            own = frames[table.name].withColumn("run_id", F.lit(run.id)).select(*table.schema.names)
            # Hashes and vectors do not compress.
            written[table.name] = workspace.engine.write(
                own, workspace.folder(), table not in (SKETCHES, ANSWERS)
            )
    return written


def write_outcomes(
    counts: Mapping[str, int], outcomes: Mapping[str, Outcome], run: Run, workspace: Workspace
) -> dict[str, Written]:
    groups: list[tuple[str, str | None, Mapping[str, float]]] = [("rows", None, counts)]
    for check, outcome in outcomes.items():
        groups += [
            (check, None, outcome.metrics),
            *((check, *own) for own in outcome.slices.items()),
        ]
    rows = [
        {"check": check, "metric": metric, "slice": part, "value": float(value)}
        for check, part, metrics in groups
        for metric, value in metrics.items()
    ]
    found = {name: own for outcome in outcomes.values() for name, own in outcome.tables.items()}
    found[METRICS.name], written = rows, {}
    for table in (table for table in BY_RUN if table.name in found):
        own = [row | {"run_id": run.id} for row in found[table.name]]
        stored = pa.Table.from_pylist(own, table.schema)
        written[table.name] = parts.write_table(workspace.folder(), stored, compress=True)
    return written
