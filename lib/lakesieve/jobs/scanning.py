"""Going over the sources ahead of the fused pass, for a stage that has to. Nothing is stored."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from lakesieve.engine.parts import Batches
from lakesieve.jobs.inputs import Inputs
from lakesieve.jobs.row_pass import RowPass
from lakesieve.records.chunks import Chunk, TableForm
from lakesieve.records.files import Span
from lakesieve.records.readers import Reader
from lakesieve.stages.kinds import RowStage
from lakesieve.stages.rows import Rows
from lakesieve.stages.workspace import Workspace

Kernel = Callable[[Rows], pa.RecordBatch]


def prepared(row_pass: RowPass, inputs: Inputs, workspace: Workspace) -> RowPass:
    stages = [*row_pass.stages]
    for at, (name, stage) in enumerate(stages):
        if isinstance(stage, RowStage):
            earlier = replace(row_pass, stages=stages[:at])
            stages[at] = name, stage.prepared(partial(_scan, earlier, inputs, workspace), workspace)
    return replace(row_pass, stages=stages)


def _scan(
    earlier: RowPass, inputs: Inputs, workspace: Workspace, kernel: Kernel, schema: pa.Schema
) -> DataFrame:
    engine, scanner = workspace.workers, _Scanner(earlier, kernel)
    spans = [(file.reader, span) for file in inputs.files for span in file.spans]
    numbers = engine.spark.range(0, len(spans), 1, max(len(spans), 1))
    frames = [engine.map_batches(numbers, partial(scanner.files, spans), schema)]
    for table in inputs.tables:
        plain = table.frame.toDF(*(f"c{at}" for at in range(len(table.form.schema))))
        frames.append(engine.map_batches(plain, partial(scanner.table, table.form), schema))
    return reduce(DataFrame.union, frames)


@dataclass(frozen=True)
class _Scanner:
    # The kernel sees the rows as its editing stages leave them.
    earlier: RowPass
    kernel: Kernel

    def files(self, spans: Sequence[tuple[Reader, Span]], numbers: Batches) -> Batches:
        for reader, span in (spans[n] for batch in numbers for n in batch[0].to_pylist()):
            yield from self._seen(reader.chunks(span, self.earlier.plan.schema))

    def table(self, form: TableForm, batches: Batches) -> Batches:
        schema = self.earlier.plan.schema
        return self._seen(form.chunk(own.columns, np.arange(len(own)), schema) for own in batches)

    def _seen(self, chunks: Iterable[Chunk]) -> Iterator[pa.RecordBatch]:
        for chunk in (
            own for own in chunks if len(own.numbers) and self.earlier.plan.holds(own.kinds)
        ):
            rows = Rows(chunk.batch, self.earlier.options)
            for _, stage in self.earlier.stages:
                rows = stage.apply(rows)[0] if isinstance(stage, RowStage) and stage.edits else rows
            yield self.kernel(rows)
