"""Writing a run's part of each table, ready to be committed."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakesieve.engine import delta_log, parts
from lakesieve.engine.parts import PartWriter, Written
from lakesieve.jobs.judging import Judged
from lakesieve.kernels.buffers import as_numpy
from lakesieve.lake.publish import Run
from lakesieve.lake.tables import (
    BY_RUN,
    DATA,
    METRICS,
    QUARANTINE,
    SIGNAL_COLUMNS,
    SIGNALS,
    SKETCHES,
    quarantine_names,
)
from lakesieve.stages.kinds import Outcome
from lakesieve.stages.shards import Shards
from lakesieve.stages.workspace import Workspace


class Target(NamedTuple):
    folder: Path
    schema: pa.Schema


def write_rows(
    rows: DataFrame, added: Sequence[str], run: Run, workspace: Workspace
) -> dict[str, Written]:
    """`data` and `quarantine`. The n-th of the `added` columns is `_added_n` among the keys."""
    source = [field for field in list(workspace.shards.schema)[:-1] if field.name not in added]
    names = quarantine_names(source, delta_log.schema_of(run.lake.table(QUARANTINE)))
    renamed = map(pa.Field.with_name, source, names)
    data = _target(workspace, [*source, *(pa.field(n, pa.string()) for n in added), *DATA.schema])
    quarantine = _target(workspace, [*QUARANTINE.schema, *renamed])
    values = [f"_added_{at}" for at in range(len(added))]
    own = rows.where(~F.col("_published")).select("_row", "_id", "_reason", *values)
    write = partial(_write_both, workspace.shards, added, run.id, data, quarantine)
    files = list(chain(*workspace.run_groups(*workspace.by_shard(own), write)))
    return {
        DATA.name: parts.written(*data, only=files),
        QUARANTINE.name: parts.written(*quarantine, only=files),
    }


def _write_both(
    shards: Shards,
    added: Sequence[str],
    run_id: str,
    data: Target,
    quarantine: Target,
    keys: pa.Table,
) -> list[str]:
    order = keys["_task"][0].as_py()
    kept, removed = (PartWriter(*target, True, order) for target in (data, quarantine))
    standing = keys["_reason"].is_null()
    stale = [name for name in added if name in shards.schema.names]
    for own, rows in shards.fetch(keys.filter(standing)):
        *source, shape, place, _ = rows.drop_columns(stale).columns
        source += [own[f"_added_{at}"] for at in range(len(added))]
        kept.write(pa.record_batch([*source, own["_id"], place, shape], schema=data.schema))
    for own, rows in shards.fetch(keys.filter(~as_numpy(standing))):
        *source, shape, place, raw = rows.drop_columns(stale).columns
        lead = [pa.repeat(run_id, len(own)), own["_id"], place, own["_reason"], raw, shape]
        removed.write(pa.record_batch([*lead, *source], schema=quarantine.schema))
    return kept.close() + removed.close()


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
    target = _target(workspace, list(METRICS.schema))
    parts.write_parts(*target, True, iter([pa.RecordBatch.from_pylist(rows, METRICS.schema)]))
    return parts.written(*target)


def _target(workspace: Workspace, fields: list[pa.Field]) -> Target:
    (folder := workspace.folder()).mkdir()
    return Target(folder, pa.schema(fields))
