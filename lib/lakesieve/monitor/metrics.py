"""Every metric: its name, its meaning, and its value for a table or a job."""

import statistics
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

from prometheus_client.core import GaugeMetricFamily

from lakesieve.monitor.lakes import JobRuns
from lakesieve.monitor.tables import LEAST_STALE_SECONDS, TableState, usual_gap

MEANINGS = {
    "table_up": "Whether the table's log could be read.",
    "table_rows": "Live rows.",
    "table_size_bytes": "The size of the live files.",
    "table_files": "Live files.",
    "table_version": "The latest version.",
    "table_last_data_change_timestamp_seconds": "When a commit last changed data.",
    "table_last_commit_duration_seconds": "How long that commit's operation took.",
    "table_stale_after_seconds": "How long the table may go without a change.",
    "table_last_write_rows": "Rows that the last write added.",
    "table_mean_write_rows": "The mean of the other writes of the last seven days.",
    "table_recent_writes": "How many writes that mean is of.",
    "lake_up": "Whether the lake's runs could be read.",
    "run_last_timestamp_seconds": "When the command last ended.",
    "run_last_success_timestamp_seconds": "When it last passed or warned.",
    "run_overdue_after_seconds": "Twice the usual gap between its runs, given three.",
    "run_verdict": "1 for the last run's verdict, and 0 for the others.",
    "run_rows": "The last run's rows, by what became of them.",
    "run_removed_rows": "Its rows that were removed, by reason.",
    "check_status": "1 for each check's status in the last run, and 0 for the others.",
    "duplicate_ratio": "The share of the rows that were duplicates.",
    "leakage_ratio": "The share of a reference's items that the rows repeated.",
    "leakage_limit_ratio": "The share above which `leakage` fails.",
    "drift_distance": "How far a feature is from the baseline.",
    "drift_limit": "The distance from which it can count as drifted.",
    "drift_detected": "Whether it did, given the sizes of the samples.",
    "contract_rule_value": "The rows that broke a rule, or the metric that it is about.",
    "contract_rule_limit": "The rule's bound on that value.",
    "contract_rule_broken": "Whether the rule was broken beyond its bound.",
}
DRIFT_CHECKS = ("drift", "embedding_drift")
VERDICTS = ("pass", "warn", "fail")
# Of reasons, references, features and rules, only so many become labels: the worst.
MOST_LABELS = 50
Labels = dict[str, str]


class Sample(NamedTuple):
    name: str
    # With none, the value is unknown and there is no sample.
    value: float | None
    labels: Labels


def families(samples: Iterable[Sample]) -> Iterable[GaugeMetricFamily]:
    found: dict[str, GaugeMetricFamily] = {}
    for name, value, labels in samples:
        if value is not None:
            own = found.setdefault(name, GaugeMetricFamily(f"lakesieve_{name}", MEANINGS[name]))
            own.add_sample(own.name, labels, float(value))
    return found.values()


def of_table(table: TableState, stale_after: float | None, labels: Labels) -> list[Sample]:
    last, earlier = table.changes[-1] if table.changes else None, table.earlier_writes()
    values = {
        "rows": table.rows,
        "size_bytes": table.size,
        "files": len(table.files),
        "version": table.version,
        "last_data_change_timestamp_seconds": last and last.time,
        "last_commit_duration_seconds": last and last.seconds,
        "stale_after_seconds": stale_after or table.stale_after(),
        "last_write_rows": next(
            (own.rows for own in reversed(table.changes) if own.is_write), None
        ),
        "mean_write_rows": statistics.fmean(earlier) if earlier else None,
        "recent_writes": last and len(earlier),
    }
    return [Sample(f"table_{name}", value, labels) for name, value in values.items()]


def of_job(runs: JobRuns, labels: Labels) -> list[Sample]:
    found = [*_of_run(runs), *_of_checks(runs.last)]
    return [own._replace(labels=labels | own.labels) for own in found]


def _of_run(runs: JobRuns) -> Iterator[Sample]:
    summary, gap = runs.last, usual_gap(runs.times)
    yield Sample("run_last_timestamp_seconds", runs.times[-1], {})
    yield Sample("run_last_success_timestamp_seconds", runs.last_success, {})
    if len(runs.times) >= 3:
        yield Sample("run_overdue_after_seconds", max(2 * gap, LEAST_STALE_SECONDS), {})
    yield from (Sample("run_verdict", summary["verdict"] == v, {"verdict": v}) for v in VERDICTS)
    for state in ("input", "kept", "quarantined", "already_present"):
        yield Sample("run_rows", summary["rows"][state], {"state": state})
    for own in islice((own for own in summary["findings"] if own["action"] == "drop"), MOST_LABELS):
        yield Sample(
            "run_removed_rows", own["rows"], {"check": own["check"], "reason": own["reason"]}
        )


def _of_checks(summary: dict[str, Any]) -> Iterator[Sample]:
    checks = {name: own for name, own in summary["checks"].items() if own["status"] != "skipped"}
    for name, own in checks.items():
        for status in (*VERDICTS, "error"):
            yield Sample("check_status", own["status"] == status, {"check": name, "status": status})
    yield Sample(
        "duplicate_ratio", checks.get("duplicates", {}).get("metrics", {}).get("duplicate_rate"), {}
    )
    for name, own in _worst(checks, "leakage", "references", "leaked_share"):
        yield Sample("leakage_ratio", own["leaked_share"], {"reference": name})
        yield Sample(
            "leakage_limit_ratio", summary["settings"]["leakage"]["fail_share"], {"reference": name}
        )
    drifts = (_worst(checks, own, "features", "drifted", "distance") for own in DRIFT_CHECKS)
    for name, own in chain(*drifts):
        for metric, key in (("distance", "distance"), ("limit", "limit"), ("detected", "drifted")):
            yield Sample(f"drift_{metric}", own[key], {"feature": name})
    for name, own in _worst(checks, "contract", "rules", "message", "value"):
        values = {"value": own["value"], "limit": own["bound"], "broken": bool(own["message"])}
        yield from (Sample(f"contract_rule_{k}", v, {"rule": name}) for k, v in values.items())


def _worst(checks: dict[str, Any], check: str, part: str, *by: str) -> list[tuple[str, Any]]:
    entries = checks.get(check, {}).get("details", {}).get(part, {}).items()
    badness = lambda own: [len(v) > 0 if type(v := own[1][key]) is str else v or 0 for key in by]  # noqa: E731
    return sorted(entries, key=badness, reverse=True)[:MOST_LABELS]
