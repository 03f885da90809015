"""What a finished run prints."""

import json
import sys
from pathlib import Path
from typing import Any

ACTIONS = {"drop": "removed", "edit": "edited", "review": "kept, for review"}


def show(summary: dict[str, Any], lake: Path, as_json: bool) -> None:
    for message in summary["messages"]:
        print(f"{'warning' if summary['published'] else 'failed'}: {message}", file=sys.stderr)
    if ignored := summary["ignored_files"]:
        more = f" and {len(ignored) - 1:,} more" if len(ignored) > 1 else ""
        print(f"note: not read as data: {ignored[0]}{more}", file=sys.stderr)
    print(json.dumps(summary, indent=2) if as_json else table(summary, lake))


def table(summary: dict[str, Any], lake: Path) -> str:
    rows = summary["rows"]
    lines = [("read", rows["input"]), ("kept", rows["kept"])]
    if rows["already_present"]:
        lines.append(("already present", rows["already_present"]))
    for action, heading in ACTIONS.items():
        found = [finding for finding in summary["findings"] if finding["action"] == action]
        if action == "drop" or found:
            lines.append((heading, rows["quarantined"] if action == "drop" else None))
        lines += [
            (f"  {finding['reason'].replace('_', ' ')}", finding["rows"]) for finding in found
        ]
    counts = [f"{name:<26}{'' if n is None else format(n, ','):>12}".rstrip() for name, n in lines]
    outcome = f"published to {lake / 'data'}" if summary["published"] else "nothing was published"
    details = lake / "runs" / summary["run_id"] / "summary.json"
    return "\n".join([*counts, "", f"{summary['verdict']}: {outcome}", f"summary: {details}"])
