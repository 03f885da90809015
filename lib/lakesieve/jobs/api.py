"""The jobs, as Python functions."""

from __future__ import annotations

import atexit
import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack

from pyspark.sql import DataFrame

from lakesieve.errors import InputError
from lakesieve.jobs import settings
from lakesieve.jobs.inputs import Source
from lakesieve.jobs.job import Job, Target
from lakesieve.jobs.result import Result
from lakesieve.jobs.runner import run_job
from lakesieve.lake.folder import Lake, is_lake

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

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
    preset: Literal["strict-prose"] | None
    html: Mapping[str, Any]
    redact: Mapping[str, Any]
    clean: Mapping[str, Any]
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


def curate(
    source: Sources,
    out: Folder | None = None,
    *,
    config: settings.Config = None,
    spark: SparkSession | None = None,
    **options: Unpack[Options],
) -> Result:
    """Redact, clean, filter and deduplicate the sources into the lake `out`.

    With no `out`, the lake is a temporary folder that lasts as long as the process. Unusable
    input raises `InputError`. A run that fails its checks returns, with the verdict "fail".
    """
    own, frames = _settings(config, options)
    if own.time and not own.leakage.is_on():
        raise InputError("--time needs --cutoff or --against")
    return run(Job("curate", own.checks(), own, frames=frames), source, out, spark)


def dedup(
    source: Sources,
    out: Folder | None = None,
    *,
    config: settings.Config = None,
    spark: SparkSession | None = None,
    **options: Unpack[Options],
) -> Result:
    """Like `curate`, but remove only duplicates and unreadable records, and edit no text."""
    own = _keeping_blanks(_settings(config, options)[0])
    return run(Job("dedup", [own.validity, own.duplicates, own.drift], own), source, out, spark)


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
    own, frames = _settings(config, options)
    if not own.leakage.is_on():
        raise InputError("give --against REF, or --time COL and --cutoff TIME")
    own = _keeping_blanks(own)
    checks = [own.html, own.redact, own.clean, own.validity, own.leakage]
    return run(Job("leakage", checks, own, audit=True, frames=frames), source, out, spark)


def split(
    source: Sources,
    out: Folder | None = None,
    *,
    config: settings.Config = None,
    spark: SparkSession | None = None,
    **options: Unpack[Options],
) -> Result:
    """Publish the rows with a `split` column, so that no group, copy or prompt is on two sides."""
    own = _keeping_blanks(_settings(config, options)[0])
    return run(Job("split", [own.validity, own.split, own.drift], own), source, out, spark)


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
    own, frames = _settings(config, options)
    if not (own.drift.baseline and own.drift.enabled):
        raise InputError("give --baseline REF, and leave drift.enabled on")
    own = _keeping_blanks(own)
    base = Path(own.drift.baseline or "").expanduser().absolute()
    places = [*([Path(out).expanduser()] if out else []), base, *base.parents[:2]]
    is_redacted = any(run["redaction"] for p in places if is_lake(p) for run in Lake(p).summaries())
    checks = [*([own.redact] if is_redacted else []), own.validity, own.drift]
    job = Job("drift", checks, own, audit=True, frames=frames, as_is=True, is_summary=True)
    return run(job, source, out, spark)


def gate(
    source: Sources,
    out: Folder | None = None,
    *,
    config: settings.Config = None,
    spark: SparkSession | None = None,
    **options: Unpack[Options],
) -> Result:
    """Publish the rows that meet the `contract`, as they are, or none if too many do not."""
    return run(gate_job({"config": config, **options}), source, out, spark)


def gate_job(options: dict[str, Any], target: Target | None = None) -> Job:
    """Other checks run only where the contract has a rule on their metrics, and remove nothing."""
    own, frames = _settings(
        options.get("config"), {k: v for k, v in options.items() if k != "config"}
    )
    if not own.contract.path:
        raise InputError("give --contract FILE")
    measured = (own.contract.measured_checks() - {"drift"}) | (
        {"leakage"} if own.leakage.is_on() else set()
    )
    measured |= {"signals"} if measured & {"limits", "outliers", "retention"} else set()
    own = own if own.validity.name in measured else _keeping_blanks(own)
    checks = [
        c
        for c in own.checks()
        if c.name in (*measured, "validity", "drift", "contract") and not getattr(c, "edits", False)
    ]
    return Job("gate", checks, own, False, frames, True, frozenset(measured), target)


def _settings(
    config: settings.Config, options: Mapping[str, Any]
) -> tuple[settings.Settings, dict[str, DataFrame]]:
    """A DataFrame among the references goes by a name in the settings."""
    given = options.get("against")
    references = [] if given is None else _listed(given)
    frames = {f"dataframe {n}": r for n, r in enumerate(references, 1) if isinstance(r, DataFrame)}
    names = [
        f"dataframe {n}" if isinstance(r, DataFrame) else r for n, r in enumerate(references, 1)
    ]
    if given is not None and not names:
        raise InputError("`against` lists no reference")
    if isinstance(baseline := options.get("baseline"), DataFrame):
        frames["dataframe"], baseline = baseline, "dataframe"
    return settings.load(
        config, {**options, "against": names or None, "baseline": baseline}
    ), frames


def _listed(value: Any) -> Sequence[Any]:
    return value if isinstance(value, Sequence) and not isinstance(value, str) else [value]


def _keeping_blanks(own: settings.Settings) -> settings.Settings:
    return own.model_copy(
        update={"validity": own.validity.model_copy(update={"drop_empty": False})}
    )


def run(job: Job, source: Sources, out: Folder | None, spark: SparkSession | None) -> Result:
    if out is None:
        out = tempfile.mkdtemp(prefix="lakesieve-")
        atexit.register(shutil.rmtree, out, ignore_errors=True)
    try:
        result = run_job(job, _listed(source), out, spark)
    except InputError as error:
        # A message may quote a record, as when a CSV file's first row is taken for its header.
        raise InputError(job.scrubber.safe_text(str(error))) from None
    if job.settings.push:
        from lakesieve.monitor.exporter import push

        push(job.settings.push, job.settings.push_name or result.lake.name, result.lake, job.name)
    return result
