"""Running the fused pass over all sources."""

import shutil
from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
from pyspark.sql import functions as F

from lakesieve.engine import parts
from lakesieve.engine.base import Engine
from lakesieve.engine.parts import Batches, Written, gathered
from lakesieve.errors import InputError
from lakesieve.jobs.inputs import FileInput, Inputs
from lakesieve.jobs.row_pass import Origin, Report, RowPass
from lakesieve.records.chunks import TableForm
from lakesieve.records.files import Span
from lakesieve.records.readers import Reader
from lakesieve.records.runs import BATCH_ROWS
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
    workspace.sources = [source.name or "dataframe" for source in inputs.sources]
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
        read = partial(_read_table, row_pass, folder, source.form, origin, number)
        own = engine.run_partitions(plain.withColumn("partition", F.spark_partition_id()), read)
        reports += filter(None, own)
        number = max((report.task + 1 for report in own if report), default=number)
    return reports + (
        engine.run_tasks(tasks, partial(_read_file, row_pass, folder)) if tasks else []
    )


def _read_file(row_pass: RowPass, folder: Path, task: tuple[int, int, Reader, Span]) -> Report:
    number, order, reader, span = task
    chunks = reader.chunks(span, row_pass.plan.schema)
    return row_pass.run(chunks, Origin(order, str(span.path), True), number, folder)


def _read_table(
    row_pass: RowPass, folder: Path, form: TableForm, origin: Origin, task: int, batches: Batches
) -> Report | None:
    """Each batch has the source's columns and then the number of its partition."""
    tables = gathered(batches)
    if (first := next(tables, None)) is None:
        return None
    chunks = (
        form.chunk(batch.columns[:-1], np.arange(len(batch)), row_pass.plan.schema)
        for table in chain([first], tables)
        for batch in table.combine_chunks().to_batches(BATCH_ROWS)
    )
    return row_pass.run(chunks, origin, task + first[-1][0].as_py(), folder)
