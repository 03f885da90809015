"""Running the fused pass over all sources, into scratch."""

import json
import shutil
from collections import Counter
from dataclasses import replace
from functools import partial, reduce

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakesieve.engine.base import Batches, Engine
from lakesieve.engine.parts import gathered
from lakesieve.errors import InputError
from lakesieve.jobs.inputs import FileInput, Inputs, TableInput
from lakesieve.jobs.row_pass import Origin, RowPass
from lakesieve.records.chunks import TableForm
from lakesieve.stages.workspace import Workspace

# Task numbers set aside for the partitions of one table.
TABLE_TASKS = 1 << 22


def read_rows(inputs: Inputs, row_pass: RowPass, workspace: Workspace) -> tuple[DataFrame, int]:
    """All rows, and how many records the sources gave. Sets the workspace's schema and sizes."""
    while True:
        folder = workspace.folder()
        frame = workspace.engine.stash(_passed(inputs, row_pass, workspace.engine), folder).frame
        tally = summed(frame.select(F.explode("_tally").alias("count")).select("count.*"))
        misfits = [tuple(json.loads(kind)) for kind in _named(tally, "kind")]
        if not misfits:
            break
        workspace.announce("reading again, since later records have new fields or types")
        row_pass = replace(row_pass, plan=row_pass.plan.widened(misfits))
        shutil.rmtree(folder)
    for file in inputs.files:
        file.require_unchanged()
    if without_id := _named(tally, "no_id"):
        first = min(without_id, key=without_id.__getitem__)
        raise InputError(f"the id column {row_pass.options.id!r} is empty at {first}")
    workspace.schema, workspace.size = row_pass.plan.schema, tally["bytes"]
    workspace.rows = tally["input"] + tally["published"]
    return frame.where(F.col("_row").isNotNull()).drop("_tally"), tally["input"]


def summed(counts: DataFrame) -> Counter[str]:
    return Counter({name: total for name, total in counts.groupBy("name").sum("value").collect()})


def _named(tally: Counter[str], prefix: str) -> dict[str, int]:
    split = ((name.partition(" "), value) for name, value in tally.items())
    return {rest: value for (first, _, rest), value in split if first == prefix}


def _passed(inputs: Inputs, row_pass: RowPass, engine: Engine) -> DataFrame:
    frames, tasks, number = [], [], 0
    for source in inputs.sources:
        if isinstance(source, FileInput):
            tasks += [(number + at, source.reader, span) for at, span in enumerate(source.spans)]
            number += len(source.spans)
        else:
            frames.append(_passed_table(source, number, row_pass, engine))
            number += TABLE_TASKS
    if tasks:
        frames.append(engine.map_tasks(tasks, row_pass.read_file, row_pass.output))
    return reduce(lambda a, b: a.union(b), frames) if frames else engine.empty(row_pass.output)


def _passed_table(table: TableInput, task: int, row_pass: RowPass, engine: Engine) -> DataFrame:
    plain = table.frame.toDF(*(f"c{at}" for at in range(len(table.form.schema))))
    origin = Origin(task, table.source, None, table.published)
    read = partial(_read_table, row_pass, table.form, origin)
    return engine.map_batches(
        plain.withColumn("part", F.spark_partition_id()), read, row_pass.output
    )


def _read_table(row_pass: RowPass, form: TableForm, origin: Origin, batches: Batches) -> Batches:
    return row_pass.read_table(form, origin, gathered(batches))
