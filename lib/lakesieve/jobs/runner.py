"""One run of any job: read, stages, judge, publish."""

import os
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from lakesieve.collector import rarely_collecting
from lakesieve.engine import delta_log
from lakesieve.engine.choice import open_engine
from lakesieve.engine.parts import Written
from lakesieve.errors import InputError
from lakesieve.jobs import admission, identity, outputs, summary
from lakesieve.jobs.history import History
from lakesieve.jobs.inputs import Inputs, Source, located, open_inputs
from lakesieve.jobs.job import Job
from lakesieve.jobs.judging import judge
from lakesieve.jobs.progress import progress
from lakesieve.jobs.reading import Intake, read_rows
from lakesieve.jobs.references import References
from lakesieve.jobs.result import Result
from lakesieve.jobs.row_pass import RowPass
from lakesieve.lake import publish
from lakesieve.lake.folder import Lake
from lakesieve.lake.tables import DATA, FORMAT_VERSION, METRICS, SKETCHES, TABLES
from lakesieve.records import columns
from lakesieve.stages.kinds import FitStage, named_stages
from lakesieve.stages.workspace import Workspace


@rarely_collecting()
def run_job(
    job: Job,
    sources: Sequence[Source],
    out: str | os.PathLike[str],
    spark: SparkSession | None = None,
) -> Result:
    if not sources:
        raise InputError("give at least one source")
    started, lake = datetime.now(UTC), Lake.at(out)
    found = located(sources, lake.path)
    frames = (s for s in [*sources, *job.frames.values()] if isinstance(s, DataFrame))
    spark = spark or next((frame.sparkSession for frame in frames), None)
    engine = open_engine(job.settings.engine, job.settings.remote, spark)
    with engine.running(), progress(engine.tasks_done) as announce:
        inputs = open_inputs(found, engine, job.options)
        with publish.begin(lake) as run:
            admission.require_same_redaction(lake, job)
            held_sources = admission.sources_after(lake, inputs, job)
            workspace = Workspace(engine, run.scratch, job.options, announce)
            history, references = History(job, lake, workspace), References(job, lake, workspace)
            intake = _read(job, inputs, history, references)
            written, judged = _execute(job, inputs, intake, history, run)
            data = {"sources": held_sources, **history.next_version(run)}
            report = {
                "format_version": FORMAT_VERSION,
                "run_id": run.id,
                "job": job.name,
                "audit": job.audit,
                **judged,
                "inputs": inputs.described(),
                "references": references.described,
                "ignored_files": inputs.ignored + references.ignored,
                "data": data if judged["published"] else None,
                "redaction": job.scrubber.policy(),
                "settings": job.settings.for_summary(),
                "engine": engine.name,
                "lakesieve_version": version("lakesieve"),
                "started_at": started.isoformat(),
                "judged_at": datetime.now(UTC).isoformat(),
            }
            announce("publishing")
            publish.publish(run, engine, written, report, history.replaced_tables())
            schema = written[DATA.name].schema if DATA.name in written else DATA.schema
            return Result(lake.path, report, engine, _versions(lake), schema)


def _read(job: Job, inputs: Inputs, history: History, references: References) -> Intake:
    workspace, held = history.workspace, history.table
    plan = Inputs([*([held] if held else []), *inputs.sources]).schema_plan()
    # A JSON field may first appear after the records that the plan has seen.
    if not plan.kinds and plan.stated:
        columns.require(plan.schema, job.needed_columns())
    stages = [
        (name, stage.fitted(references.read, workspace) if isinstance(stage, FitStage) else stage)
        for name, stage in named_stages(job.checks)
    ]
    references.require_text_found()
    workspace.announce("reading")
    row_pass = RowPass(plan, job.options, stages, bool(held and job.settings.id), not job.audit)
    intake = read_rows(inputs, row_pass, workspace)
    schema = workspace.shards.schema
    if len(schema) > 1:
        columns.require(schema, job.needed_columns())
    for name in schema.names:
        if job.scrubber.safe_text(name) != name:
            raise InputError(f"the name of the column {name!r} holds personal data: rename it")
    if held:
        admission.require_same_types(held, schema)
    return intake


def _execute(
    job: Job, inputs: Inputs, intake: Intake, history: History, run: publish.Run
) -> tuple[dict[str, Written], dict[str, Any]]:
    workspace, appends = intake.workspace, history.table is not None
    if appends:
        history.recall(intake, inputs.carries_ids)
    with workspace.engine.running():
        workspace.announce("numbering rows")
        rows = identity.with_unique_ids(intake.rows(), inputs.carries_ids, workspace)
        rows, present = identity.without_known(rows, workspace) if appends else (rows, 0)
        judged = judge(job, rows, intake)
        outcomes = judged.outcomes(job.checks)

        workspace.announce("writing")
        added = intake.row_pass.added
        written = {} if job.audit else outputs.write_rows(judged.rows, added, run, workspace)
        counts = summary.account(intake.input_rows, present, written)
        verdict = summary.verdict(counts, outcomes, appends, job.audit)
        if verdict["published"] and history.stage:
            judged.tables[SKETCHES.name] = history.sketches_to_store(judged.rows)
        workspace.announce("writing findings and sketches")
        written |= outputs.write_tables(judged, run, workspace)
    written[METRICS.name] = outputs.write_metrics(counts, outcomes, run, workspace)
    return written, {
        **verdict,
        "rows": counts,
        "findings": summary.findings(judged.evidence),
        "checks": summary.checks(outcomes),
    }


def _versions(lake: Lake) -> dict[str, int]:
    paths = {table.name: lake.table(table) for table in TABLES}
    return {
        n: delta_log.load(path).version() for n, path in paths.items() if delta_log.exists(path)
    }
