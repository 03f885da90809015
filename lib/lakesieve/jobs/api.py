"""The jobs, as Python functions."""

from __future__ import annotations

import atexit
import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack

from lakesieve.errors import InputError
from lakesieve.jobs import settings
from lakesieve.jobs.result import Result
from lakesieve.jobs.runner import Source, run_job
from lakesieve.stages.kinds import scrubber_of

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from lakesieve.stages.kinds import Check

Sources = Source | Sequence[Source]
Folder = str | os.PathLike[str]


class Options(TypedDict, total=False):
    """The command line's options, and any section of the config as a mapping."""

    text: str | Sequence[str] | None
    id: str | None
    label: str | None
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
    own = settings.load(config, options)
    try:
        return _run("curate", own.checks(), source, out, own, spark)
    except InputError as error:
        # A message may quote a record, as when a CSV file's first row is taken for its header.
        raise InputError(scrubber_of(own.redact.stages()).safe_text(str(error))) from None


def dedup(
    source: Sources,
    out: Folder | None = None,
    *,
    config: settings.Config = None,
    spark: SparkSession | None = None,
    **options: Unpack[Options],
) -> Result:
    """Like `curate`, but remove only duplicates and unreadable records, and edit no text."""
    own = settings.load(config, options)
    own = own.model_copy(update={"validity": own.validity.model_copy(update={"drop_empty": False})})
    return _run("dedup", [own.validity, own.duplicates], source, out, own, spark)


def _run(
    job: str,
    checks: list[Check],
    source: Sources,
    out: Folder | None,
    own: settings.Settings,
    spark: SparkSession | None,
) -> Result:
    if out is None:
        out = tempfile.mkdtemp(prefix="lakesieve-")
        atexit.register(shutil.rmtree, out, ignore_errors=True)
    sources = source if isinstance(source, Sequence) and not isinstance(source, str) else [source]
    return run_job(job, checks, sources, out, own, spark)
