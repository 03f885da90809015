"""The job that applies a lake's pending decisions, with the settings of its last run."""

import glob
import os
from dataclasses import replace
from typing import Any

from pyspark.sql import SparkSession

from lakesieve.checks.redact import Redact, redaction_of
from lakesieve.errors import InputError
from lakesieve.jobs import definitions
from lakesieve.jobs.job import Job
from lakesieve.jobs.progress import log
from lakesieve.jobs.result import Result
from lakesieve.jobs.runner import run_job
from lakesieve.lake import runs
from lakesieve.lake.decisions import DecisionLog
from lakesieve.lake.folder import Lake
from lakesieve.lake.runs import Summary
from lakesieve.lake.tables import DECISIONS

JOBS = {"curate": definitions.curate, "dedup": definitions.dedup, "gate": definitions.gate}
PATHS = [("contract", "path"), ("safety", "words_file"), ("drift", "baseline")]
PATHS += [("template", "tokenizer"), ("template", "file"), ("embeddings", "model")]
PATHS += [("embedding_drift", "baseline"), ("perplexity", "model")]
PATHS += [("images", key) for key in ("folder", "clip", "captioner")]


def pending(lake: Lake) -> int:
    (log := DecisionLog(lake.table(DECISIONS))).refresh()
    return log.on_data and log.on_data - runs.decisions_applied(runs.behind_data(lake))


def publishing(lake: Lake, given: Redact, options: definitions.Given) -> tuple[Job, list[str]]:
    """A run that failed stored none of its good rows, so it is repeated from its sources."""
    last = next((own for own in lake.summaries() if not own.get("audit")), None)
    if not last:
        raise InputError(f"{lake.path} holds only audits, so it has no rows to publish")
    if last["published"] or last.get("revision"):
        return revising(lake, given, options), []
    if not all(own["path"] for own in last["inputs"]):
        raise InputError("the last run read a DataFrame and failed: run it again")
    sources = [
        own["path"] if own.get("version") is None else f"{own['path']}@v{own['version']}"
        for own in last["inputs"]
    ]
    return _job(last, given, options), sources


def revising(lake: Lake, given: Redact, options: definitions.Given) -> Job:
    last = runs.behind_data(lake)[-1]
    if "table" in last["data"]:
        raise InputError(f"{lake.path} guards another table: decisions hold for its next writes")
    return replace(_job(last, given, {**options, "replace": True}), revises=True)


def _job(summary: Summary, given: Redact, options: definitions.Given) -> Job:
    if not (define := JOBS.get(summary["job"])):
        raise InputError(f"to apply decisions, run `lakesieve {summary['job']}` again")
    held = summary["settings"] | {"redact": redaction_of(summary, given), "decisions": {}}
    held |= dict.fromkeys(["engine", "remote", "catalog_schema"])
    if (folder := summary.get("working_folder", os.getcwd())) != os.getcwd():
        _anchor(held, folder)
    return define(held, options)


def _anchor(settings: dict[str, Any], folder: str) -> None:
    """Paths are stored as they were typed."""
    named = [(settings.get(section, {}), key) for section, key in PATHS]
    named += [(own, "path") for own in settings.get("leakage", {}).get("against", ())]
    for section, key in named:
        if section.get(key) and glob.glob(section[key].partition("@v")[0], root_dir=folder):
            section[key] = os.path.join(folder, section[key])


def with_pending(job: Job, appended: Result, spark: SparkSession | None) -> Result:
    """An append leaves published rows alone, so decisions on them get a run of their own."""
    if not (appended.summary["published"] and pending(lake := Lake(appended.lake))):
        return appended
    options = {"engine": job.settings.engine, "remote": job.settings.remote}
    try:
        own = replace(revising(lake, job.settings.redact, options), frames=job.frames)
        revised = run_job(own, [], lake.path, spark)
        if revised.summary["published"]:
            log.info("reviewers' decisions were applied in run %s", revised.summary["run_id"])
            return replace(revised, summary=appended.summary)
        fault = "; ".join(revised.summary["messages"])
    except InputError as error:
        fault = job.scrubber.safe_text(str(error))
    log.warning("warning: decisions on published rows were not applied: %s", fault)
    return appended
