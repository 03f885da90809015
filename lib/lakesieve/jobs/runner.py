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
from lakesieve.jobs import history, identity, outputs, summary
from lakesieve.jobs.inputs import Inputs, TableInput, open_inputs, survey
from lakesieve.jobs.judging import judge
from lakesieve.jobs.locations import Location, locate
from lakesieve.jobs.progress import progress
from lakesieve.jobs.reading import read_rows
from lakesieve.jobs.result import Result
from lakesieve.jobs.row_pass import RowPass
from lakesieve.jobs.settings import Settings
from lakesieve.lake import publish
from lakesieve.lake.folder import Lake
from lakesieve.lake.tables import DATA, FORMAT_VERSION, METRICS, TABLES
from lakesieve.records import columns
from lakesieve.stages.kinds import Check, named_stages, scrubber_of
from lakesieve.stages.workspace import Workspace

Source = str | os.PathLike[str] | DataFrame


@rarely_collecting()
def run_job(
    job: str,
    checks: Sequence[Check],
    sources: Sequence[Source],
    out: str | os.PathLike[str],
    settings: Settings,
    spark: SparkSession | None = None,
) -> Result:
    started, lake = datetime.now(UTC), Lake.at(out)
    found = _located(sources, lake)
    spark = spark or next((s.sparkSession for s in sources if isinstance(s, DataFrame)), None)
    engine = open_engine(settings.engine, settings.remote, spark)
    redaction = scrubber_of(stage for _, stage in named_stages(checks)).policy()
    with engine.running(), progress(engine.tasks_done) as announce:
        inputs = open_inputs(found, engine, settings)
        with publish.begin(lake) as run:
            history.require_same_redaction(lake, redaction)
            data = {
                "sources": history.sources_after(lake, inputs, settings),
                "serial": run.next_commit(DATA).serial,
            }
            workspace = Workspace(engine, run.scratch, settings, announce)
            held = history.published_rows(lake, engine, settings)
            keys, input_rows = _read(checks, inputs, held, workspace)
            with workspace.engine.running():
                written, judged = _execute(checks, inputs, held, run, workspace, keys, input_rows)
            report = {
                "format_version": FORMAT_VERSION,
                "run_id": run.id,
                "job": job,
                **judged,
                "inputs": [source.described() for source in inputs.sources],
                "ignored_files": inputs.ignored,
                "data": data if judged["published"] else None,
                "redaction": redaction,
                "settings": settings.for_summary(),
                "engine": engine.name,
                "lakesieve_version": version("lakesieve"),
                "started_at": started.isoformat(),
                "judged_at": datetime.now(UTC).isoformat(),
            }
            announce("publishing")
            publish.publish(run, engine, written, report, append=held is not None)
            return Result(lake.path, report, engine, _versions(lake), written[DATA.name].schema)


def _located(sources: Sequence[Source], lake: Lake) -> list[Location | DataFrame]:
    if not sources:
        raise InputError("give at least one source")
    found: list[Location | DataFrame] = []
    for source in sources:
        if not isinstance(source, str | os.PathLike | DataFrame):
            raise InputError(
                f"a source is a path or a Spark DataFrame, not {type(source).__name__}"
            )
        found += [source] if isinstance(source, DataFrame) else locate(source, lake.path)
    return found


def _execute(
    checks: Sequence[Check],
    inputs: Inputs,
    held: TableInput | None,
    run: publish.Run,
    workspace: Workspace,
    keys: Written,
    input_rows: int,
) -> tuple[dict[str, Written], dict[str, Any]]:
    rows = workspace.engine.read(keys)
    workspace.announce("numbering rows")
    carried = any(table.form.is_lake for table in inputs.tables)
    rows = identity.with_unique_ids(rows, carried, workspace)
    rows, present = identity.without_known(rows, workspace) if held else (rows, 0)
    judged = judge(rows, input_rows, checks, workspace)
    outcomes = judged.outcomes(checks)

    workspace.announce("writing")
    written = outputs.write_rows(judged, run, workspace)
    counts = summary.account(input_rows, present, written)
    written[METRICS.name] = outputs.write_metrics(counts, outcomes, run, workspace)
    return written, {
        **summary.verdict(counts, outcomes, held is not None),
        "rows": counts,
        "findings": summary.findings(judged.evidence),
        "checks": summary.checks(outcomes),
    }


def _read(
    checks: Sequence[Check], inputs: Inputs, held: TableInput | None, workspace: Workspace
) -> tuple[Written, int]:
    workspace.announce("reading")
    everything = Inputs([*([held] if held else []), *inputs.sources])
    plan, options = everything.schema_plan(), workspace.options
    needed = [*options.text, *filter(None, [options.id, options.label])]
    needed += [name for check in checks for name in check.needed_columns()]
    # A JSON field may first appear after the records that the plan has seen.
    if not plan.kinds and plan.stated:
        columns.require(plan.schema, needed)
    survey(inputs, workspace.workers)
    row_pass = RowPass(plan, options, named_stages(checks), with_digests=held is not None)
    keys, input_rows = read_rows(everything, row_pass, workspace)
    if len(workspace.shards.schema) > 1:
        columns.require(workspace.shards.schema, needed)
    for name in workspace.shards.schema.names:
        if row_pass.scrubber.safe_text(name) != name:
            raise InputError(f"the name of the column {name!r} holds personal data: rename it")
    if held:
        history.require_same_types(held, workspace.shards.schema)
    return keys, input_rows


def _versions(lake: Lake) -> dict[str, int]:
    paths = {table.name: lake.table(table) for table in TABLES}
    return {
        n: delta_log.load(path).version() for n, path in paths.items() if delta_log.exists(path)
    }
