"""One run of any job: read, stages, judge, publish."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from lakesieve.engine import catalog, delta_log
from lakesieve.engine.choice import open_engine
from lakesieve.engine.delta_log import Commit
from lakesieve.engine.parts import Written
from lakesieve.errors import InputError
from lakesieve.jobs import admission, identity, outputs, revision, schemas, summary
from lakesieve.jobs.examples import examples
from lakesieve.jobs.history import History
from lakesieve.jobs.inputs import Inputs, Source, located, open_inputs
from lakesieve.jobs.job import Job
from lakesieve.jobs.judging import judge
from lakesieve.jobs.progress import progress
from lakesieve.jobs.reading import Intake, read_rows
from lakesieve.jobs.references import References
from lakesieve.jobs.result import Result
from lakesieve.jobs.row_files import write_rows
from lakesieve.jobs.row_pass import RowPass
from lakesieve.jobs.scores import scores
from lakesieve.lake import publish
from lakesieve.lake.folder import Lake
from lakesieve.lake.tables import ANSWERS, DATA, FINDINGS, SKETCHES, TABLES
from lakesieve.lake.tombstones import Tombstones
from lakesieve.memory import rarely_collecting
from lakesieve.records import columns
from lakesieve.report import page
from lakesieve.report.examples import Example
from lakesieve.stages.checks import named_stages
from lakesieve.stages.kinds import FitStage
from lakesieve.stages.workspace import Answers, Workspace
from lakesieve.storage.places import Place


@rarely_collecting()
def run_job(
    job: Job,
    sources: Sequence[Source],
    out: str | os.PathLike[str] | Place,
    spark: SparkSession | None = None,
) -> Result:
    if not (sources or job.revises):
        raise InputError("give at least one source")
    started, lake = datetime.now(UTC), Lake.at(out)
    found = located(sources, lake.path)
    engine = open_engine(job.settings.engine, job.settings.remote, spark or job.session(sources))
    with engine.running(), progress(engine.tasks_done) as announce:
        inputs = open_inputs(found, engine, job.options)
        if named := job.settings.catalog_schema:
            catalog.require_free(engine, named, {own.name: lake.table(own) for own in TABLES})
        announce("waiting for the lake")
        with publish.begin(lake, engine) as run:
            workspace = _workspace(job, run, announce)
            workspace.given, workspace.given_names = inputs.given, _names(sources)
            result = _run(job, inputs, run, workspace, started)
            if named:
                catalog.register(engine, named, result.tables)
            return result


def _names(sources: Sequence[Source]) -> list[str]:
    return [
        f"dataframe {at}" if isinstance(own, DataFrame) else os.fspath(own).rstrip("/")
        for at, own in enumerate(sources, 1)
    ]


def _workspace(job: Job, run: publish.Run, announce: Callable[[str], None]) -> Workspace:
    return Workspace(
        run.engine,
        run.scratch,
        job.options,
        announce,
        answers=Answers(run.lake.table(ANSWERS)),
        lake=run.lake.path,
        job=job.name,
        revises=job.revises,
        checks=frozenset(name for name, _ in named_stages(job.checks)),
        redaction=job.redaction,
    )


def _run(
    job: Job, inputs: Inputs, run: publish.Run, workspace: Workspace, started: datetime
) -> Result:
    lake = run.lake
    admission.require_same_redaction(lake, job)
    held_sources = admission.sources_after(lake, inputs, job)
    inputs = revision.inputs_of(lake, workspace) if job.revises else inputs
    history, references = History(job, lake, workspace), References(job, lake, workspace)
    intake = _read(job, inputs, history, references)
    written, judged, shown, files = _execute(job, inputs, intake, history, run)

    commit = _data_commit(job, run, history, judged["checks"])
    data = {"sources": held_sources, "serial": commit.serial, "sketches": history.described(1)}
    data |= {"table": str(commit.table), "writer": commit.writer} if job.target else {}
    judged |= {
        "inputs": inputs.described(),
        "references": references.described,
        "ignored_files": inputs.ignored + references.ignored,
        "data": data if judged["published"] else None,
    }
    whole = summary.whole(job, run, judged, started)
    earlier = page.earlier(lake.summaries(), job.name)
    files[page.REPORT] = page.report(whole, job.checks, shown, earlier, str(lake.path))

    workspace.announce("publishing")
    publish.publish(run, written, whole, files, commit, [SKETCHES] * (not history.is_sketched))
    schema = written[DATA.name].schema if DATA.name in written else DATA.schema
    return Result(lake.path, whole, run.engine, _versions(lake, commit.table), schema)


def _data_commit(job: Job, run: publish.Run, history: History, checks: dict[str, Any]) -> Commit:
    details = checks.get("contract", {}).get("details")
    facts = (
        {"contract": {key: details[key] for key in ("id", "version", "hash", "fresh_seconds")}}
        if details
        else {}
    )
    commit = replace(run.next_commit(DATA, history.table is None), facts=facts)
    if not (target := job.target):
        return commit
    serial = target.serial or delta_log.serial_of(target.path, target.writer) + 1
    return replace(commit, table=target.path, serial=serial, writer=target.writer, is_foreign=True)


def _read(job: Job, inputs: Inputs, history: History, references: References) -> Intake:
    workspace, held = history.workspace, history.table
    plan = schemas.plan_of(job, inputs, held)
    # A JSON field may first appear after the records that the plan has seen.
    if not plan.kinds and plan.stated:
        columns.require(plan.schema, job.needed_columns())
    stages = [
        (name, stage.fitted(references.read, workspace) if isinstance(stage, FitStage) else stage)
        for name, stage in named_stages(job.checks)
    ]
    references.require_text_found()
    workspace.announce("reading")
    row_pass = RowPass(
        plan,
        job.options,
        stages,
        bool(held and job.settings.id),
        not job.audit or job.rereads,
        job.measuring,
        Tombstones.of(history.lake),
    )
    intake = read_rows(inputs, row_pass, workspace)
    schema = workspace.shards.schema
    if len(schema) > 1:
        columns.require(schema, job.needed_columns())
    for name in schema.names:
        if job.scrubber.safe_text(name) != name:
            raise InputError(f"the name of the column {name!r} holds personal data: rename it")
    return intake


def _execute(
    job: Job, inputs: Inputs, intake: Intake, history: History, run: publish.Run
) -> tuple[dict[str, Written], dict[str, Any], list[Example], dict[str, bytes]]:
    workspace, appends = intake.workspace, history.table is not None
    stored = schemas.columns_of(job, inputs, intake, history)
    if appends:
        history.recall(intake, inputs.carries_ids)
    with workspace.engine.running():
        workspace.announce("numbering rows")
        rows = intake.rows()
        if not job.is_summary:
            rows = identity.with_unique_ids(rows, inputs.carries_ids, workspace)
        rows, present = (
            identity.without_known(rows, workspace) if appends and not job.target else (rows, 0)
        )
        judged = judge(job, rows, intake)

        workspace.announce("writing")
        written, removed = (
            ({}, {}) if job.audit else write_rows(judged.rows, stored, run, workspace)
        )
        passed_over = intake.forgotten_rows + judged.not_sampled
        counts = summary.account(intake.input_rows, judged.generated, present, passed_over, written)
        outcomes = judged.outcomes(job, counts)
        verdict = summary.verdict(counts, outcomes, appends, job.audit, intake.forgotten_rows)
        if verdict["published"] and history.stores_sketches:
            judged.tables[SKETCHES.name] = history.sketches_to_store(judged.rows)
        workspace.announce("writing findings and sketches")
        written |= outputs.write_tables(judged, run, workspace)
        workspace.announce("writing the report")
        shown, settled = (
            examples(judged.tables[FINDINGS.name], written, workspace),
            judged.settled_marks(),
        )
    written |= outputs.write_outcomes(counts, outcomes, run, workspace)
    described = {
        **verdict,
        "rows": counts,
        "forgotten": intake.forgotten_rows,
        "removed_by": {own.name: removed[own.name] for own in job.checks if own.name in removed},
        "scores": scores(job.checks, outcomes, judged.evidence),
        "settled_marks": settled,
        "findings": summary.findings(judged.evidence),
        "checks": summary.checks(outcomes),
    }
    files = {name: own for outcome in outcomes.values() for name, own in outcome.files.items()}
    return written, described, shown, files


def _versions(lake: Lake, data: Place) -> dict[str, tuple[Place, int]]:
    paths = {table.name: lake.table(table) for table in TABLES} | {DATA.name: data}
    return {n: (p, delta_log.load(p).version()) for n, p in paths.items() if delta_log.exists(p)}
