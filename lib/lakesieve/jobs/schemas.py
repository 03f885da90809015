"""The columns that a run reads its sources into, and those that it publishes."""

import pyarrow as pa

from lakesieve.engine import delta_log
from lakesieve.errors import InputError
from lakesieve.jobs.history import History
from lakesieve.jobs.inputs import Inputs, TableInput
from lakesieve.jobs.job import Job
from lakesieve.jobs.reading import Intake
from lakesieve.jobs.row_files import Columns
from lakesieve.records import cells, columns
from lakesieve.records.layouts import folded
from lakesieve.records.schemas import SchemaPlan
from lakesieve.stages.checks import named_stages


def plan_of(job: Job, inputs: Inputs, held: TableInput | None) -> SchemaPlan:
    """Where a stage removes values of a wrong type, the lake's type waits until they are gone."""
    own = inputs.schema_plan()
    if not held:
        return own
    waiting = {folded(name) for name in own.schema.names} & _checked_types(job).keys()
    return inputs.schema_plan(f for f in held.form.schema if folded(f.name) not in waiting)


def _checked_types(job: Job) -> dict[str, pa.DataType]:
    return {n: t for _, stage in named_stages(job.checks) for n, t in stage.stored_types().items()}


def columns_of(job: Job, inputs: Inputs, intake: Intake, history: History) -> Columns:
    """Refuses a column that the table cannot take."""
    plan, checked = intake.row_pass.plan, _checked_types(job)
    is_kept = history.table is not None or job.target is not None
    held = {
        folded(field.name): field.type
        for field in (delta_log.schema_of(history.path) if is_kept else ())
    }
    # A table's columns keep their types, unless they have to be the lake's.
    untyped = {folded(name) for file in inputs.files for name in file.reader.untyped()}
    untyped |= {folded(name) for name, _ in plan.kinds}
    untyped |= {folded(f.name) for f in plan.schema if job.revises and f.type == pa.string()}
    types = {
        name: held.get(folded(name), checked[folded(name)])
        for name in plan.schema.names
        if folded(name) in checked.keys() & untyped
    }
    for field in plan.schema:
        if cells.is_widening(field.type, wider := held.get(folded(field.name), field.type)):
            types[field.name] = wider
    names = None
    if job.target:
        (source,) = inputs.tables
        spellings = {folded(name): name for name in delta_log.schema_of(history.path).names}
        theirs = (spellings.get(folded(name), name) for name in source.frame.columns)
        names = dict(zip(source.form.schema.names, theirs, strict=True))
    stored = Columns(intake.row_pass.added, types, names)
    if held:
        _require_fit(held, stored.of_data(plan.schema), may_grow=not job.target)
    return stored


def _require_fit(held: dict[str, pa.DataType], new: pa.Schema, may_grow: bool) -> None:
    for field in (field for field in new if field.name not in columns.RESERVED):
        if (kind := held.get(folded(field.name))) is None and not may_grow:
            raise InputError(f"the table has no column {field.name!r}")
        if kind not in (None, field.type):
            advice = "; write all the sources together with --replace" * may_grow
            raise InputError(
                f"column {field.name!r} is {kind} in the table and {field.type} in the new rows"
                + advice
            )
