"""Running the fused pass over all sources."""

import shutil
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path

from pyspark.sql import functions as F

from lakesieve.engine import parts
from lakesieve.engine.base import Engine
from lakesieve.engine.parts import Written
from lakesieve.errors import InputError
from lakesieve.jobs.inputs import FileInput, Inputs
from lakesieve.jobs.row_pass import Origin, Report, RowPass, read_file, read_table
from lakesieve.stages.shards import Shards
from lakesieve.stages.workspace import Workspace


def read_rows(inputs: Inputs, row_pass: RowPass, workspace: Workspace) -> tuple[Written, int]:
    """The keys of all rows, and how many records the sources gave. Fills in the workspace."""
    while True:
        reports = _run(inputs, row_pass, workspace.workers, folder := workspace.folder())
        if not (misfits := set().union(*(report.misfits for report in reports))):
            break
        workspace.announce("reading again, since later records have new fields or types")
        row_pass = replace(row_pass, plan=row_pass.plan.widened(misfits))
        shutil.rmtree(folder)
    for file in inputs.files:
        file.require_unchanged()
    for report in sorted(reports, key=lambda report: report.task):
        if report.without_id:
            raise InputError(
                f"the id column {row_pass.options.id!r} is empty at {report.without_id}"
            )
    totals: Counter[str] = sum((report.totals for report in reports), Counter())
    attempts = {report.task: report.attempt for report in reports}
    workspace.shards = Shards(folder / "shards", row_pass.plan.schema, attempts, totals["bytes"])
    workspace.rows, workspace.tokens = totals["input"] + totals["published"], totals["tokens"]
    files = [name for report in reports for name in report.files]
    return parts.written(folder / "keys", row_pass.keys, only=files), totals["input"]


def _run(inputs: Inputs, row_pass: RowPass, engine: Engine, folder: Path) -> list[Report]:
    for name in ("shards", "keys"):
        (folder / name).mkdir(parents=True)
    reports: list[Report] = []
    tasks, number = [], 0
    for order, source in enumerate(inputs.sources):
        if isinstance(source, FileInput):
            tasks += [
                (number + n, order, source.reader, span) for n, span in enumerate(source.spans)
            ]
            number += len(source.spans)
            continue
        # By position, since a dot or a backtick in a name would be taken for syntax.
        plain = source.frame.toDF(*(f"c{at}" for at in range(len(source.form.schema))))
        origin = Origin(order, source.source, False, source.published)
        read = partial(read_table, row_pass, folder, source.form, origin, number)
        own = engine.run_partitions(plain.withColumn("partition", F.spark_partition_id()), read)
        reports += filter(None, own)
        number = max((report.task + 1 for report in own if report), default=number)
    return reports + (
        engine.run_tasks(tasks, partial(read_file, row_pass, folder)) if tasks else []
    )
