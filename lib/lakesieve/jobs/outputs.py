"""Writing a run's part of each table, ready to be committed."""

from collections.abc import Mapping

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakesieve.engine import delta_log
from lakesieve.engine.base import Written
from lakesieve.jobs.judging import STANDING, Judged
from lakesieve.lake.publish import Run
from lakesieve.lake.tables import DATA, FINDINGS, METRICS, QUARANTINE, quarantine_names
from lakesieve.stages.kinds import Outcome
from lakesieve.stages.rows import plain_names
from lakesieve.stages.workspace import Workspace


def write_rows(judged: Judged, run: Run, workspace: Workspace) -> dict[str, Written]:
    source, plain = list(workspace.schema)[:-1], plain_names(workspace.schema)[:-1]
    kept = judged.rows.where(STANDING).select(*plain, *DATA.schema.names)
    removed = judged.rows.where(F.col("_reason").isNotNull()).withColumnRenamed("_reason", "reason")
    removed = _of_run(removed, run).select(*QUARANTINE.schema.names, *plain)
    earlier = delta_log.schema_of(run.lake.table(QUARANTINE))
    frames = {
        DATA.name: kept.toDF(*(field.name for field in source), *DATA.schema.names),
        QUARANTINE.name: removed.toDF(*QUARANTINE.schema.names, *quarantine_names(source, earlier)),
        FINDINGS.name: _of_run(judged.findings, run).select(*FINDINGS.schema.names),
    }
    return {name: _write(frame, workspace) for name, frame in frames.items()}


def write_metrics(
    counts: Mapping[str, int], outcomes: Mapping[str, Outcome], run: Run, workspace: Workspace
) -> Written:
    by_check = {"rows": counts} | {name: outcome.metrics for name, outcome in outcomes.items()}
    rows = [
        {"run_id": run.id, "check": check, "metric": metric, "slice": None, "value": float(value)}
        for check, metrics in by_check.items()
        for metric, value in metrics.items()
    ]
    table = pa.Table.from_pylist(rows, METRICS.schema)
    return workspace.engine.write_table(table, workspace.folder())


def _of_run(frame: DataFrame, run: Run) -> DataFrame:
    return frame.withColumn("run_id", F.lit(run.id))


def _write(frame: DataFrame, workspace: Workspace) -> Written:
    return workspace.engine.write(frame, workspace.folder(), final=True)
