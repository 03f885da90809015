"""A run's summary: the account of its rows, and the verdict."""

import os
from collections import Counter
from collections.abc import Mapping
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from lakesieve.engine.parts import Written
from lakesieve.jobs.job import Job
from lakesieve.lake.publish import Run
from lakesieve.lake.tables import DATA, FORMAT_VERSION, QUARANTINE
from lakesieve.stages.checks import Evidence, Outcome


def whole(job: Job, run: Run, judged: Mapping[str, Any], started: datetime) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "run_id": run.id,
        "job": job.name,
        "audit": job.audit,
        "revision": job.revises,
        **judged,
        "redaction": job.redaction,
        "settings": job.settings.for_summary(),
        "working_folder": os.getcwd(),
        "engine": run.engine.name,
        "lakesieve_version": version("lakesieve"),
        "started_at": started.isoformat(),
        "judged_at": datetime.now(UTC).isoformat(),
    }


def account(
    input_rows: int, generated: int, present: int, not_sampled: int, written: Mapping[str, Written]
) -> dict[str, int]:
    """Set what the readers counted against the footers of the files that were written. An
    audit writes no rows, and keeps all."""
    kept = written[DATA.name].rows if DATA.name in written else input_rows - not_sampled
    quarantined = written[QUARANTINE.name].rows if QUARANTINE.name in written else 0
    if input_rows + generated != kept + quarantined + present + not_sampled:
        raise RuntimeError(
            f"rows do not add up, so nothing was published: {input_rows} read, "
            f"{generated} generated, {kept} kept, {quarantined} quarantined, "
            f"{present} already present, {not_sampled} not sampled"
        )
    return {
        "input": input_rows,
        "generated": generated,
        "kept": kept,
        "quarantined": quarantined,
        "already_present": present,
        "not_sampled": not_sampled,
    }


def verdict(
    counts: Mapping[str, int],
    outcomes: Mapping[str, Outcome],
    held: bool,
    audit: bool,
    forgotten: int,
) -> dict[str, Any]:
    """`held` says that the lake has rows of its own, so that keeping no new ones is no failure."""
    statuses = {outcome.status for outcome in outcomes.values()}
    messages = [
        outcome.message
        for outcome in outcomes.values()
        if outcome.message and outcome.status != "skipped"
    ]
    messages += [f"{forgotten:,} rows were forgotten earlier, and are left out"] * bool(forgotten)
    if not counts["kept"] and not held:
        statuses.add("fail")
        messages.append("no rows are left" if counts["input"] else "the sources have no records")
    failed = bool(statuses & {"fail", "error"})
    return {
        "verdict": "fail" if failed else "warn" if "warn" in statuses else "pass",
        "published": not (failed or audit),
        "messages": messages,
    }


def checks(outcomes: Mapping[str, Outcome]) -> dict[str, dict[str, Any]]:
    return {
        name: {"status": own.status, "metrics": own.metrics, "message": own.message}
        | ({"details": own.details} if own.details else {})
        | ({"charts": own.charts} if own.charts else {})
        | ({"maps": own.maps} if own.maps else {})
        | ({"grids": {n: grid._asdict() for n, grid in own.grids.items()}} if own.grids else {})
        for name, own in outcomes.items()
    }


def findings(evidence: Mapping[str, Evidence]) -> list[dict[str, Any]]:
    rows: Counter[tuple[str, str, str]] = Counter()
    for check, own in evidence.items():
        for (action, reason), count in own.findings.items():
            if action and not (own.audit and action == "edit"):
                rows["review" if own.audit else action, reason, check] += count
    return [
        {"check": check, "action": action, "reason": reason, "rows": count}
        for (action, reason, check), count in sorted(
            rows.items(), key=lambda item: (item[0][0], -item[1], item[0][1])
        )
    ]
