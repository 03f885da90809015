"""The jobs, as Python functions."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from datetime import date
from functools import partial
from typing import Any, Literal, TypedDict, Unpack

from pyspark.sql import SparkSession

from lakesieve.errors import InputError
from lakesieve.jobs import definitions, repeating, settings
from lakesieve.jobs.inputs import Source
from lakesieve.jobs.job import Job
from lakesieve.jobs.result import Result
from lakesieve.jobs.runner import run_job
from lakesieve.lake import runs
from lakesieve.storage import temporary
from lakesieve.storage.places import Place

Sources = Source | Sequence[Source]
Folder = str | os.PathLike[str]


class Options(TypedDict, total=False):
    """The command line's options, and any section of the config as a mapping."""

    text: str | Sequence[str] | None
    id: str | None
    label: str | None
    group: str | Sequence[str] | None
    time: str | None
    timezone: str | None
    encoding: str | None
    header: bool | None
    plain_text: Literal["lines", "files"] | None
    append: bool | None
    replace: bool | None
    engine: Literal["embedded", "spark"] | None
    remote: str | None
    catalog_schema: str | None
    threshold: float | None
    keep: Literal["earliest", "longest", "best"] | None
    keep_by: str | None
    against: Source | Sequence[Source | Mapping[str, Any]] | None
    against_text: str | Sequence[str] | None
    against_encoding: str | None
    contract: str | os.PathLike[str] | None
    table: str | None
    tolerance: float | None
    baseline: Source | None
    slice: str | Sequence[str] | None
    ignore: str | Sequence[str] | None
    push: str | None
    push_name: str | None
    cutoff: str | date | None
    test: float | None
    validation: float | None
    seed: int | None
    column: str | None
    probabilities: str | None
    item: str | None
    annotator: str | None
    gold: str | None
    seconds: str | None
    level: Literal["nominal", "ordinal", "interval"] | None
    scale: Sequence[str] | None
    window: Literal["hour", "day", "week", "month", "year"] | None
    load: int | None
    semantic: bool | None
    encoder: Folder | None
    vectors: str | None
    names: Folder | None
    image: str | None
    tokenizer: Folder | None
    chat_template: Folder | None
    max_length: int | None
    share: Sequence[float | str] | None
    by: Literal["rows", "tokens"] | None
    size: int | None
    repeat: int | None
    rebalance: str | None
    reward: str | None
    weighting: Literal["exp", "linear", "top-k"] | None
    alpha: float | None
    rounds: int | None
    top: int | None
    resample: bool | None
    layout: Literal["alpaca", "sharegpt", "openai", "source"] | None
    format: Literal["jsonl", "parquet", "hdf5"] | None
    shard_mb: float | None
    split_by: str | None
    shuffle: bool | None
    title: str | None
    licence: str | Sequence[str] | Mapping[str, str] | None
    preset: Literal["strict-prose"] | None
    html: Mapping[str, Any]
    redact: Mapping[str, Any]
    clean: Mapping[str, Any]
    decisions: Mapping[str, Any]
    signals: Mapping[str, Any]
    quality: Mapping[str, Any]
    safety: Mapping[str, Any]
    limits: Mapping[str, Any]
    doubts: Mapping[str, Any]
    outliers: Mapping[str, Any]
    formats: Mapping[str, Any]
    retention: Mapping[str, Any]
    validity: Mapping[str, Any]
    duplicates: Mapping[str, Any]
    lengths: Mapping[str, Any]
    drift: Mapping[str, Any]
    balance: Mapping[str, Any]
    leakage: Mapping[str, Any]
    split: Mapping[str, Any]
    labels: Mapping[str, Any]
    agreement: Mapping[str, Any]
    template: Mapping[str, Any]
    embeddings: Mapping[str, Any]
    paraphrases: Mapping[str, Any]
    relevance: Mapping[str, Any]
    coverage: Mapping[str, Any]
    perplexity: Mapping[str, Any]
    scores: Mapping[str, Any]
    images: Mapping[str, Any]
    embedding_drift: Mapping[str, Any]
    mix: Mapping[str, Any]
    export: Mapping[str, Any]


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
