"""The jobs, as Python functions."""

from __future__ import annotations

from functools import partial
from typing import Literal, Unpack

from pyspark.sql import SparkSession

from lakesieve.errors import InputError
from lakesieve.jobs import definitions, repeating, settings
from lakesieve.jobs.arguments import Folder, Options, Sources
from lakesieve.jobs.job import Job
from lakesieve.jobs.result import Result
from lakesieve.jobs.runner import run_job
from lakesieve.lake import runs
from lakesieve.storage import temporary
from lakesieve.storage.places import Place


def curate(
    source: Sources,
    out: Folder | None = None,
    *,
    config: settings.Config = None,
    spark: SparkSession | None = None,
    **options: Unpack[Options],
) -> Result:
    """Redact, clean, filter, decontaminate and deduplicate the sources into the lake `out`.

    With no `out`, the lake is a temporary folder that lasts as long as the process. Unusable
    input raises `InputError`. A run that fails its checks returns, with the verdict "fail".
    """
    return run(definitions.curate(config, options), source, out, spark)


def dedup(
    source: Sources,
    out: Folder | None = None,
    *,
    config: settings.Config = None,
    spark: SparkSession | None = None,
    **options: Unpack[Options],
) -> Result:
    """Like `curate`, but remove only duplicates and unreadable records, and edit no text."""
    return run(definitions.dedup(config, options), source, out, spark)


def leakage(
    source: Sources,
    out: Folder | None = None,
    *,
    config: settings.Config = None,
    spark: SparkSession | None = None,
    **options: Unpack[Options],
) -> Result:
    """Report which rows repeat an item of the references in `against`, and which items are clean.
    It publishes no rows."""
    return run(definitions.leakage(config, options), source, out, spark)


def split(
    source: Sources,
    out: Folder | None = None,
    *,
    config: settings.Config = None,
    spark: SparkSession | None = None,
    **options: Unpack[Options],
) -> Result:
    """Publish the rows with a `split` column, so that no group, copy or prompt is on two sides."""
    return run(definitions.split(config, options), source, out, spark)


def drift(
    source: Sources,
    out: Folder | None = None,
    *,
    config: settings.Config = None,
    spark: SparkSession | None = None,
    **options: Unpack[Options],
) -> Result:
    """Report how the rows differ from the `baseline`, and fail if they have drifted. It publishes
    no rows, and redacts them only if `out` or the baseline is a lake of redacted rows."""
    return run(definitions.drift(config, options, out), source, out, spark)


def gate(
    source: Sources,
    out: Folder | None = None,
    *,
    config: settings.Config = None,
    spark: SparkSession | None = None,
    **options: Unpack[Options],
) -> Result:
    """Publish the rows that meet the `contract`, as they are, or none if too many do not."""
    return run(definitions.gate(config, options), source, out, spark)


def labels(
    source: Sources,
    out: Folder | None = None,
    *,
    config: settings.Config = None,
    spark: SparkSession | None = None,
    **options: Unpack[Options],
) -> Result:
    """Report how balanced the `label` column is, and which labels are likely wrong. It publishes
    no rows."""
    return run(definitions.labels(config, options), source, out, spark)


def agreement(
    source: Sources,
    out: Folder | None = None,
    *,
    config: settings.Config = None,
    spark: SparkSession | None = None,
    **options: Unpack[Options],
) -> Result:
    """Report how far the votes agree. The result's `table` gives `consensus`, `annotators`,
    `annotator_pairs` and `assignments`."""
    return run(definitions.agreement(config, options, out), source, out, spark)


def mix(
    source: Sources,
    out: Folder | None = None,
    *,
    config: settings.Config = None,
    spark: SparkSession | None = None,
    **options: Unpack[Options],
) -> Result:
    """Publish rows of the sources, deduplicated, so that each gets its `share`."""
    return run(
        definitions.mix(config, options, definitions.listed(source), out), source, out, spark
    )


def template(
    source: Sources,
    out: Folder | None = None,
    *,
    config: settings.Config = None,
    spark: SparkSession | None = None,
    **options: Unpack[Options],
) -> Result:
    """Report what the chat template of a `tokenizer` makes of the rows. It publishes none."""
    return run(definitions.template(config, options, out), source, out, spark)


def export(
    source: Sources,
    to: Folder | None = None,
    *,
    out: Folder | None = None,
    config: settings.Config = None,
    spark: SparkSession | None = None,
    **options: Unpack[Options],
) -> Result:
    """Write a lake, or any source, as shards for a trainer, with a card and a manifest.

    The run is recorded in `out`: by default the lake itself, or else a temporary one.
    """
    from lakesieve.jobs import exporting

    job = definitions.export(config, {**options, "to": to})
    return exporting.export(job, definitions.listed(source), out, partial(run, spark=spark))


def rebuild(
    folder: Folder,
    to: Folder | None = None,
    *,
    spark: SparkSession | None = None,
    engine: Literal["embedded", "spark"] | None = None,
    remote: str | None = None,
) -> Result:
    """Make an export's shards again, byte for byte, in `to` or in their own place. If an input has
    changed, it raises an `InputError` that names it."""
    from lakesieve.jobs import rebuilding

    options = {"engine": engine, "remote": remote}
    return rebuilding.rebuild(folder, to, options, partial(run, spark=spark))


def publish(
    lake: Folder,
    *,
    config: settings.Config = None,
    spark: SparkSession | None = None,
    engine: Literal["embedded", "spark"] | None = None,
    remote: str | None = None,
) -> Result:
    """Apply reviewers' decisions now, with the settings of the lake's last run. `config` is needed
    only for redaction patterns of your own, which the lake does not store."""
    own, options = runs.existing(lake), {"engine": engine, "remote": remote}
    job, sources = repeating.publishing(own, settings.load(config, {}).redact, options)
    return run(job, sources, own.path, spark)


def run(
    job: Job, source: Sources, out: Folder | Place | None, spark: SparkSession | None
) -> Result:
    if out is None:
        out = temporary.new_folder()
    sources = definitions.listed(source)
    try:
        result = run_job(job, sources, out, spark)
    except InputError as error:
        # A message may quote a record, as when a CSV file's first row is taken for its header.
        raise InputError(job.scrubber.safe_text(str(error))) from None
    if job.appends and job.settings.decisions.enabled and not job.target:
        result = repeating.with_pending(job, result, spark or job.session(sources))
    if job.settings.push:
        from lakesieve.monitor.exporter import push

        push(job.settings.push, job.settings.push_name or result.lake.name, result.lake, job.name)
    return result
