"""One row's story: where it came from, what each run and person did to it, and where it is."""

import os
from datetime import datetime
from typing import Any

import pyarrow as pa

from lakesieve.errors import InputError
from lakesieve.lake import decisions, runs, stored
from lakesieve.lake.decisions import DecisionLog
from lakesieve.lake.folder import Lake
from lakesieve.lake.runs import Summary
from lakesieve.lake.tables import DATA, DECISIONS, FINDINGS, QUARANTINE
from lakesieve.records.display import Shown
from lakesieve.report.examples import Example

LEAST_PREFIX, MOST_MATCHES = 6, 20
Story = dict[str, Any]


def story(lake: Lake, given: str, log: DecisionLog | None = None) -> Story:
    """`given` is a row's id, the start of one, or its `FILE:NUMBER`."""
    summaries = {own["run_id"]: own for own in lake.summaries()}
    name, log = _resolved(lake, given), log or DecisionLog(lake.table(DECISIONS))
    log.refresh()
    own, finished = stored.among("_id", [name]), stored.among("run_id", summaries)
    found = stored.read(
        lake, FINDINGS, f"{finished} AND ({own} OR {stored.among('related_id', [name])})"
    )
    removed = stored.read(lake, QUARANTINE, f"{finished} AND {own}").sort_by("run_id")
    place, row = _whereabouts(stored.read(lake, DATA, own), removed, runs.behind_data(lake))
    is_own = [other == name for other in found["_id"].to_pylist()]
    matching = dict.fromkeys(
        found.filter(pa.array([not n for n in is_own], pa.bool_()))["_id"].to_pylist()
    )
    events = [
        _of_finding(f, summaries) for f in found.filter(pa.array(is_own, pa.bool_())).to_pylist()
    ]
    events += [
        _of_decision(d)
        for d in log.by_record.get(decisions.record_of(name), ())
        if d.row == name or d.result
    ]
    shown = row and stored.shown(row, runs.reading_of(next(iter(summaries.values()))))
    return {
        "id": name,
        "origin": _origin(shown, [*summaries.values()], runs.behind_data(lake)),
        "events": sorted(
            events, key=lambda own: (datetime.fromisoformat(own["at"]), own.get("step", 0))
        ),
        "matched_by": {"rows": len(matching), "first": [*matching][:MOST_MATCHES]},
        "now": place,
        "row": shown,
    }


def _resolved(lake: Lake, given: str) -> str:
    text = "'" + given.replace("'", "''") + "'"
    tests = [f"_id = {text}"] + [f"starts_with(_id, {text})"] * (len(given) >= LEAST_PREFIX)
    tests += [f"(_source = {text} OR ends_with(_source, '/' || {text}))"] * (":" in given)
    for test in tests:
        tables = [DATA, QUARANTINE] + [FINDINGS, DECISIONS] * ("_source" not in test)
        batches = (own for table in tables for own in stored.batches(lake, table, test, ["_id"]))
        ids = sorted({name for own in batches for name in own[0].unique().to_pylist()})
        if len({*map(decisions.record_of, ids)}) > 1:
            raise InputError(f"{given} could be {ids[0]} or {ids[-1]}: give the whole id")
        if ids:
            return str(ids[0])
    raise InputError(f"{lake.path} knows of no row {given}")


def _whereabouts(
    kept: pa.Table, removed: pa.Table, current: list[Summary]
) -> tuple[dict[str, Any], pa.RecordBatch | None]:
    if len(kept):
        return {"table": DATA.name}, kept.combine_chunks().to_batches()[0][:1]
    if not len(removed):
        return {"table": None}, None
    (last,) = removed[-1:].combine_chunks().to_batches()
    run_id = last["run_id"][0].as_py()
    is_old = bool(current) and run_id < current[0]["run_id"]
    place = {"table": QUARANTINE.name, "run_id": run_id, "reason": last["reason"][0].as_py()}
    return place | {"replaced_since": is_old}, last


def _origin(row: Shown | None, summaries: list[Summary], current: list[Summary]) -> dict[str, Any]:
    """The input that `_source` names, as the run that took the row in described it."""
    source = row.source if row else None
    for run in [*current, *summaries]:
        for own in run["inputs"]:
            is_file = "hash" in own and own["path"] == (source or "").rpartition(":")[0]
            if is_file or source == f"{own['path']}@v{own.get('version')}":
                return {"source": source, "run_id": run["run_id"], "hash": own.get("hash")}
    return {"source": source, "run_id": None, "hash": None}


def _of_finding(finding: dict[str, Any], summaries: dict[str, Summary]) -> dict[str, Any]:
    run, example = summaries[finding["run_id"]], Example(finding, None)
    about = {
        "kind": "finding",
        "at": run["judged_at"],
        "job": run["job"],
        "published": run["published"],
    }
    about["step"] = [*run["checks"], finding["check"]].index(finding["check"])
    return about | finding | {"detail": example.remark, "changes": example.hunks}


def _of_decision(decision: decisions.Decision) -> dict[str, Any]:
    own = {"kind": "decision", "at": decision.at.isoformat(), "reviewer": decision.reviewer}
    return own | {
        "action": decision.action,
        "note": decision.note,
        "changes": decisions.hunks(decision),
        "value": None if decision.result else decision.value,
    }


def explain(lake: str | os.PathLike[str], row: str) -> Story:
    """Where a row came from, each edit, finding and decision, and where it is now."""
    found = story(runs.existing(lake), row)
    if shown := found["row"]:
        found["row"] = shown._asdict() | {"turns": [turn._asdict() for turn in shown.turns]}
    return found
