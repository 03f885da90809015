"""A run's report: one HTML file, from its summary and what its checks say of themselves."""

import inspect
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from jinja2 import Environment, Template

from lakesieve.lake.runs import Summary
from lakesieve.report import charts, templating, wording
from lakesieve.report.examples import Example
from lakesieve.stages.checks import Check

REPORT = "report.html"
MOST_SLICES, LEAST_MENTIONS = 12, 5
ROWS = {"input": "read", "kept": "kept", "quarantined": "removed"}


def report(
    summary: Summary,
    checks: Sequence[Check],
    examples: Sequence[Example],
    earlier: Summary | None,
    lake: str,
) -> bytes:
    page = template().render(
        run=summary,
        lake=(lake := lake.removeprefix(f"{summary['working_folder']}/")),
        about={check.name: inspect.getdoc(check) or "" for check in checks},
        steps=[*_next_steps(summary, checks, shlex.quote(lake))],
        funnel=_funnel(summary),
        heat=_heat(summary),
        examples=examples,
        earlier=earlier,
        changes=earlier and not summary["revision"] and _changes(earlier, summary),
        settings=dict(_flat(summary["settings"], {own.name for own in checks})),
        bars=charts.bars,
        dots=charts.dots,
    )
    return page.encode(errors="replace")


def earlier(summaries: Iterable[Summary], job: str) -> Summary | None:
    """The run to compare with, of some that come newest first."""
    return next((own for own in summaries if own["job"] == job and not own.get("revision")), None)


@cache
def template() -> Template:
    return templating.equip(Environment(loader=templating.LOADER)).get_template(REPORT)


def _next_steps(run: Summary, checks: Sequence[Check], lake: str) -> Iterator[tuple[str, str, str]]:
    """Each one's status, what is the matter, and what to do. The worst come first."""
    results = run["checks"]
    others = {*run["messages"]} - {own["message"] for own in results.values()}
    for message in sorted(others) if run["verdict"] == "fail" else ():
        yield "fail", message, "See under Findings why rows were removed, and mend the source."
    for status in ("error", "fail", "warn"):
        for check in (own for own in checks if results[own.name]["status"] == status):
            yield status, results[check.name]["message"] or check.name, check.advice
    marks = sum(own["rows"] for own in run["findings"] if own["action"] == "review")
    if (waiting := marks - run["settled_marks"]) > 0:
        needs = "1 finding needs" if waiting == 1 else f"{waiting:,} findings need"
        yield "review", f"{needs} a person's eye", f"Run `lakesieve review {lake}`."


def _funnel(run: Summary) -> dict[str, int]:
    rows = run["rows"]
    funnel = {"Read": (left := rows["input"])}
    if rows["already_present"]:
        funnel["New to the lake"] = (left := left - rows["already_present"])
    for check, removed in run["removed_by"].items():
        funnel[f"After {check}"] = (left := left - removed)
    if rows["not_sampled"] or rows["generated"]:
        funnel["Published"] = rows["kept"]
    return funnel


def _heat(run: Summary) -> list[tuple[str, str, dict[str, Any]]]:
    """The largest slices of each dimension, and those that lost most."""
    details = run["checks"].get("retention", {}).get("details")
    found = [("All rows", "", details["all"])] if details else []
    for dimension, slices in details["slices"].items() if details else ():
        # A few rows that mention a word say nothing of how its group fares.
        least = LEAST_MENTIONS * (dimension == "identity")
        largest = sorted(
            (n for n in slices if slices[n]["rows_in"] >= least),
            key=lambda name: -slices[name]["rows_in"],
        )
        worst = sorted(
            largest, key=lambda n: (slices[n]["rows_out"] + 5) / (slices[n]["rows_in"] + 5)
        )
        chosen = {*largest[: MOST_SLICES // 2], *worst[: MOST_SLICES // 2]}
        found += [(dimension, name, slices[name]) for name in largest if name in chosen]
    return found


def _figures(run: Summary) -> Counter[str]:
    figures = Counter({f"Rows {name}": run["rows"][key] for key, name in ROWS.items()})
    for own in run["findings"]:
        name = f"{wording.words(own['reason'])} ({wording.ACTIONS[own['action']].lower()})"
        figures[name] += own["rows"]
    return figures


def _changes(earlier: Summary, run: Summary) -> list[tuple[str, Any, Any]]:
    """What differs, with its value then and now."""
    before, now = _figures(earlier), _figures(run)
    found: list[tuple[str, Any, Any]] = [(n, before[n], now[n]) for n in {**now, **before}]
    for name, own in run["scores"].items():
        if own and (then := earlier.get("scores", {}).get(name)):
            found.append((f"Score for {name}", round(then["score"], 1), round(own["score"], 1)))
    was, settings = (dict(_flat(own["settings"], set(run["checks"]))) for own in (earlier, run))
    found += [(f"Setting {name}", was.get(name, own), own) for name, own in settings.items()]
    return [own for own in found if own[1] != own[2]]


def _flat(settings: Mapping[str, Any], checks: set[str]) -> Iterator[tuple[str, str]]:
    """Without the sections of checks that the job does not have."""
    for name, value in settings.items():
        if not isinstance(value, dict):
            yield name, _spelt(value)
        elif name in checks:
            yield from ((f"{name}.{key}", _spelt(own)) for key, own in value.items())


def _spelt(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key}: {_spelt(own)}" for key, own in value.items() if own)
    if isinstance(value, list):
        return ", ".join(map(_spelt, value)) if len(value) <= 12 else f"{len(value):,} entries"
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
