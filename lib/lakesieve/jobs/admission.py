"""Refusing a run that would lose a lake's rows or mix unlike ones."""

from typing import Any

from lakesieve.engine import delta_log
from lakesieve.errors import InputError
from lakesieve.jobs.inputs import Inputs
from lakesieve.jobs.job import Job
from lakesieve.lake import runs
from lakesieve.lake.folder import Lake
from lakesieve.lake.tables import DATA
from lakesieve.records.layouts import folded
from lakesieve.stages.checks import ran

UNNAMED = "(a DataFrame or another writer)"
ADDING_OPERATIONS = {"WRITE", "MERGE", "STREAMING UPDATE", "COPY INTO", "RESTORE"}


def sources_after(lake: Lake, inputs: Inputs, job: Job) -> list[str]:
    """The sources whose rows `data` will hold. Refuses a run that would lose another's rows."""
    own, settings = [source.name or UNNAMED for source in inputs.sources], job.settings
    if job.revises:
        return list(runs.behind_data(lake)[-1]["data"]["sources"])
    if job.audit or job.target or settings.replace or not delta_log.exists(lake.table(DATA)):
        return own
    last = lake.last_published()
    is_ours = last and not lake.operations_since(last["run_id"]) & ADDING_OPERATIONS
    held: list[str] = last["data"]["sources"] if last and is_ours else [UNNAMED]
    if settings.append:
        if last and folded(last["settings"]["id"] or "") != folded(settings.id or ""):
            used = f"--id {last['settings']['id']}" if last["settings"]["id"] else "no --id"
            raise InputError(f"{lake.path} was written with {used}: append in the same way")
        _require_guards(lake, last["checks"] if last else {}, job)
        return list(dict.fromkeys(held + own))
    named = set(own) - {UNNAMED}
    if named == {str(lake.table(DATA))}:
        raise InputError(f"{lake.path} is the source too: pass --replace to rewrite its rows")
    if others := [name for name in held if name not in named]:
        more = f" and {len(others) - 1:,} more" if len(others) > 1 else ""
        raise InputError(
            f"{lake.path} holds rows from {others[0]}{more}: "
            "pass --append to add to them or --replace to start over"
        )
    return own


def _require_guards(lake: Lake, earlier: dict[str, Any], job: Job) -> None:
    running = {check.name for check in job.checks if check.stages()}
    for check in [*job.settings.checks(), job.settings.split]:
        if check.guarding_flag and ran(check.name, earlier) and check.name not in running:
            raise InputError(
                f"{lake.path} was written with {check.guarding_flag}: "
                "append with it too, or give --out a new folder"
            )


def require_same_redaction(lake: Lake, job: Job) -> None:
    """Even `--replace` leaves earlier rows in old versions and in quarantine. An audit may redact
    its quotes in a lake that promises no redaction."""
    policy = job.redaction
    for earlier in lake.summaries():
        held, was_audit = earlier["redaction"], earlier.get("audit", False)
        excused = (job.audit and held is None) or (was_audit and (job.audit or policy is None))
        if held != policy and not excused:
            raise InputError(f"{lake.path} holds {_unlike(held, policy)}: give --out a new folder")
        if not was_audit:
            return


def _unlike(held: Any, policy: Any) -> str:
    if held is None:
        return "rows that are not redacted"
    how = " with other settings" if policy else ", and this run does not redact"
    return f"rows that are redacted{how}"
