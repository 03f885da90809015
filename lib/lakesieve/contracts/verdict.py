"""Whether each rule of a contract held."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from lakesieve.contracts.odcs_quality import ROW_COUNT
from lakesieve.contracts.rules import Contract, Freshness, Limit, Rule
from lakesieve.stages.checks import Evidence, Status

ON_BREACH: dict[str, Status] = {"error": "fail", "warning": "warn", "info": "pass"}
READABLE = Rule("readable")


class Judgement(NamedTuple):
    rule: Rule
    status: Status
    # Rows that broke it, or its metric.
    value: float | None
    limit: Limit | None
    # Set when it did not hold.
    note: str | None


def judgements(
    contract: Contract, evidence: Evidence, tolerance: Limit, unread: int
) -> Iterator[Judgement]:
    """`unread` are records that could not be read, where those are for the contract to judge."""
    counts, figures = evidence.by_reason(), evidence.figures
    rows = evidence.state["candidates"] + int(figures["rows.already_present"]) + unread
    promises = {promise.rule: promise for promise in contract.freshness}
    verdicts = {key[1]: key[2:] for key in evidence.state if key[0] == "expectation"}
    if unread:
        yield _counted(READABLE, unread, rows, tolerance)
    for name, rule in contract.rules.items():
        if name in contract.metrics:
            yield _measured(rule, contract.metrics[name], evidence)
        elif name in promises:
            yield _fresh(rule, promises[name], evidence)
        elif name in verdicts and (
            not counts.get(name) or "mostly" in contract.expectations[name]["kwargs"]
        ):
            yield _expected(rule, int(counts.get(name, 0)), *verdicts[name])
        else:
            yield _counted(rule, int(counts.get(name, 0)), rows, rule.limit or tolerance)


def _judged(rule: Rule, value: float | None, limit: Limit | None, fault: str | None) -> Judgement:
    status = ON_BREACH[rule.severity] if fault else "pass"
    return Judgement(rule, status, value, limit, fault and f"{rule.name}: {fault}")


def _counted(rule: Rule, count: int, rows: int, limit: Limit) -> Judgement:
    allowed = "none may" if limit.is_ceiling and not limit.bound else f"that {limit}"
    fault = f"{count:,} of {rows:,} rows ({count / max(rows, 1):.3%}) break it, and {allowed}"
    return _judged(rule, count, limit, None if limit.holds(count, rows) else fault)


def _measured(rule: Rule, metric: str, evidence: Evidence) -> Judgement:
    assert rule.limit
    figures = evidence.figures
    published = figures["rows.kept"] + figures["rows.already_present"]
    value = published if metric == ROW_COUNT else figures.get(metric)
    if value is None:
        own = [name for name in figures if name.startswith(metric.partition(".")[0] + ".")]
        known = f"; there are {', '.join(own)}" * bool(own)
        return Judgement(rule, "error", None, rule.limit, f"{metric} was not measured{known}")
    shown = f"{value / max(evidence.input_rows, 1):.3%}" if rule.limit.percent else f"{value:,.6g}"
    holds = rule.limit.holds(value, evidence.input_rows)
    return _judged(rule, value, rule.limit, None if holds else f"it is {shown}, and {rule.limit}")


def _fresh(rule: Rule, promise: Freshness, evidence: Evidence) -> Judgement:
    limit = Limit("mustBeLessOrEqualTo", promise.seconds)
    if ("latest", rule.name) not in evidence.state:
        # A batch that is sent again adds no rows, and so no stale ones.
        is_repeat = evidence.figures["rows.already_present"] and not evidence.figures["rows.kept"]
        return _judged(
            rule, None, limit, None if is_repeat else f"no row has a time in {promise.field}"
        )
    age = time.time() - evidence.state["latest", rule.name] / 1e6
    fault = (
        f"the newest row is {age / 3600:,.1f} hours old, and may be {promise.seconds / 3600:,.4g}"
    )
    return _judged(rule, age, limit, fault if age > promise.seconds else None)


def _expected(rule: Rule, count: int, passed: bool, note: str, crashed: bool) -> Judgement:
    if crashed:
        return Judgement(rule, "error", None, None, f"{rule.name} crashed: {note}")
    fault = f"too many rows break it ({count:,})" if count else f"it observed {note or 'otherwise'}"
    return _judged(rule, count, None, None if passed else fault)
