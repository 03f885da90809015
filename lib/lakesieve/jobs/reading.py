"""Running the fused pass over all sources."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakesieve.engine import parts
from lakesieve.engine.parts import Batches, gathered
from lakesieve.errors import InputError
from lakesieve.jobs import scanning
from lakesieve.jobs.inputs import FileInput, Inputs, TableInput, survey
from lakesieve.jobs.row_pass import Origin, Report, RowPass
from lakesieve.records.chunks import TableForm
from lakesieve.records.files import BLOCK_BYTES, Span
from lakesieve.records.readers import Reader
from lakesieve.records.runs import BATCH_ROWS
from lakesieve.stages.kinds import RowStage
from lakesieve.stages.shards import Shards
from lakesieve.stages.workspace import Workspace
from lakesieve.storage import places
from lakesieve.storage.places import Place


@dataclass
class Intake:
    """What the fused pass has read so far. It keeps the workspace up to date."""

    row_pass: RowPass
    workspace: Workspace
    folder: Place
    reports: list[Report]

    @property
    def input_rows(self) -> int:
        return sum(report.totals["input"] for report in self.reports)

    @property
    def forgotten_rows(self) -> int:
        return sum(report.totals["forgotten"] for report in self.reports)

    def rows(self) -> DataFrame:
        files = [name for report in self.reports for name in report.files]
        keys = parts.written(self.folder / "keys", self.row_pass.keys, files)
        return self.workspace.engine.read(keys)

    def read(self, inputs: Inputs) -> None:
        workspace, tasks = self.workspace, []
        number = max((report.task + 1 for report in self.reports), default=0)
        for order, source in enumerate(inputs.sources, len(workspace.sources)):
            if isinstance(source, FileInput):
                origin = Origin(order, source.name, True, mark=source.hash)
                tasks += [(n, origin, source.reader, s) for n, s in enumerate(source.spans, number)]
                number += len(source.spans)
            else:
                self.reports += (own := self._read_table(source, order, number))
                number = max((report.task + 1 for report in own), default=number)
        if tasks:
            read = partial(_read_file, self.row_pass, self.folder)
            stages = (own for _, own in self.row_pass.stages if isinstance(own, RowStage))
            # Helpers are not worth starting for a few small files.
            is_large = sum(file.stamp.size for file in inputs.files) > BLOCK_BYTES
            are_long = is_large and any(own.is_slow for own in stages)
            if are_long or any(file.reader.parses for file in inputs.files):
                self.reports += workspace.workers.run_python_tasks(tasks, read, are_long)
            else:
                self.reports += workspace.workers.run_tasks(tasks, read)
        workspace.sources += [source.name or "dataframe" for source in inputs.sources]
        totals: Counter[str] = sum((report.totals for report in self.reports), Counter())
        attempts = {report.task: report.attempt for report in self.reports}
        schema = self.row_pass.plan.schema
        workspace.shards = Shards(
            self.folder / "shards", schema, attempts, totals["bytes"], self.row_pass.keeps_text
        )
        workspace.rows, workspace.tokens = totals["input"] + totals["published"], totals["tokens"]

    def _read_table(self, source: TableInput, order: int, number: int) -> list[Report]:
        # By position, since a dot or a backtick in a name would be taken for syntax.
        plain = source.frame.toDF(*(f"c{at}" for at in range(len(source.form.schema))))
        origin = Origin(
            order, source.source, False, source.published, source.revised, source.name or ""
        )
        read = partial(_read_table, self.row_pass, self.folder, source.form, origin, number)
        numbered = plain.withColumn("partition", F.spark_partition_id())
        return list(filter(None, self.workspace.workers.run_partitions(numbered, read)))


def read_rows(inputs: Inputs, row_pass: RowPass, workspace: Workspace) -> Intake:
    survey(inputs, workspace.workers)
    while True:
        intake = Intake(
            scanning.prepared(row_pass, inputs, workspace), workspace, workspace.folder(), []
        )
        for name in ("shards", "keys"):
            (intake.folder / name).mkdir(parents=True)
        workspace.sources = []
        try:
            intake.read(inputs)
        finally:
            # A file that was rewritten can look broken in any way, and this is then the cause.
            for file in inputs.files:
                file.require_unchanged()
        if not (misfits := set().union(*(report.misfits for report in intake.reports))):
            break
        workspace.announce("reading again, since later records have new fields or types")
        row_pass = replace(row_pass, plan=row_pass.plan.widened(misfits))
        places.remove_tree(intake.folder)
    for report in sorted(intake.reports, key=lambda report: report.task):
        if report.without_id:
            raise InputError(
                f"the id column {row_pass.options.id!r} is empty at {report.without_id}"
            )
    return intake


def _read_file(row_pass: RowPass, folder: Place, task: tuple[int, Origin, Reader, Span]) -> Report:
    number, origin, reader, span = task
    chunks = reader.chunks(span, row_pass.plan.schema)
    return row_pass.run(chunks, origin, number, folder)


def _read_table(
    row_pass: RowPass, folder: Place, form: TableForm, origin: Origin, task: int, batches: Batches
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
