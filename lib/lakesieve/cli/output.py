"""What a finished run prints."""

import json
import sys
from typing import TYPE_CHECKING, Any

from lakesieve.storage import temporary

if TYPE_CHECKING:
    from lakesieve.storage.places import Place

Lines = list[tuple[str, float | None]]
ACTIONS = {"drop": "removed", "edit": "edited", "review": "marked for review"}


def show(summary: dict[str, Any], lake: "Place", as_json: bool) -> None:
    for message in summary["messages"]:
        print(
            f"{'failed' if summary['verdict'] == 'fail' else 'warning'}: {message}", file=sys.stderr
        )
    if ignored := summary["ignored_files"]:
        more = f" and {len(ignored) - 1:,} more" if len(ignored) > 1 else ""
        print(f"note: not read as data: {ignored[0]}{more}", file=sys.stderr)
    print(json.dumps(summary, indent=2) if as_json else table(summary, lake))


def table(summary: dict[str, Any], lake: "Place") -> str:
    lines = _row_counts(summary) + _check_counts(summary["checks"])
    width = max(26, *(len(name) for name, count in lines if count is not None))
    counts = [f"{name:<{width}}{_figure(n):>12}".rstrip() for name, n in lines]
    outcome = f"published to {lake / 'data'}" if summary["published"] else "nothing was published"
    if summary["audit"]:
        outcome = (
            f"findings are in {lake / 'findings'}" if summary["findings"] else "no row was changed"
        )
    if summary["job"] == "export":
        to = summary["settings"]["export"]["to"]
        outcome = "nothing was exported" if summary["verdict"] == "fail" else f"exported to {to}"
    run = lake / "runs" / summary["run_id"]
    files = [f"summary: {run / 'summary.json'}", f"report:  {run / 'report.html'}"]
    files *= not temporary.holds(lake)
    return "\n".join([*counts, "", f"{summary['verdict']}: {outcome}", *files])


def _figure(value: float | None) -> str:
    return "" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:.3f}"


def _row_counts(summary: dict[str, Any]) -> Lines:
    rows, audit = summary["rows"], summary["audit"]
    lines = [("read", rows["input"])] + [("kept", rows["kept"])] * (not audit)
    others = ("generated", "already_present", "not_sampled")
    lines += [(name.replace("_", " "), rows[name]) for name in others if rows[name]]
    for action, heading in ({"review": "found"} if audit else ACTIONS).items():
        found = [finding for finding in summary["findings"] if finding["action"] == action]
        if action == "drop" or found:
            lines.append((heading, rows["quarantined"] if action == "drop" else None))
        lines += [(f"  {_in_words(own)}", own["rows"]) for own in found]
    return lines


def _in_words(finding: dict[str, Any]) -> str:
    """A contract's rules go by their own names."""
    reason: str = finding["reason"]
    return reason if finding["check"] == "contract" else reason.replace("_", " ")


def _check_counts(checks: dict[str, Any]) -> Lines:
    """A check may give counts of its own, under headings."""
    lines: Lines = []
    for check in checks.values():
        for heading, counts in check.get("details", {}).get("counts", {}).items():
            lines += [(heading, None), *((f"  {name}", count) for name, count in counts.items())]
    return lines
