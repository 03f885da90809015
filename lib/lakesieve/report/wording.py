"""Figures and events in plain words."""

import re
from datetime import UTC, datetime
from typing import Any

from lakesieve.records import json_text

ACTIONS = {"drop": "Removed", "edit": "Edited", "review": "Marked for review"}
DECIDED = {
    "keep": "kept it",
    "drop": "dropped it",
    "restore": "restored it",
    "relabel": "relabelled it",
    "correct": "corrected it",
    "undo": "undid a decision",
    "sample": "drew it for the acceptance sample",
    "check": "checked it",
}
INITIALS = re.compile(r"(?i)\b(?:ai|json|html|api|ip|iban|ssn|id|cn|tw)\b")
FAULTS = {"wrong": "wrong", "personal": "holds personal data"}


def words(name: str) -> str:
    """A reason or a metric. A contract's rules go by their own names."""
    spaced = name.replace("_", " ").capitalize()
    return name if "." in name else INITIALS.sub(lambda own: own[0].upper(), spaced)


def number(value: float) -> str:
    return f"{value + 0.0:,.0f}" if abs(value) >= 1000 or value % 1 == 0 else f"{value:.3g}"


def percent(share: float) -> str:
    """Never 0 or 100 for a share that only comes near."""
    return (
        "<0.1%"
        if 0 < share < 0.001
        else ">99.9%"
        if 0.999 < share < 1
        else f"{100 * share:.1f}".removesuffix(".0") + "%"
    )


def moment(time: datetime | str) -> str:
    own = datetime.fromisoformat(time) if isinstance(time, str) else time
    return f"{own.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def faults_in_words(value: str) -> str:
    found = json_text.loads(value)
    return ", ".join(text for fault, text in FAULTS.items() if found[fault]) or "fine"


def event_in_words(event: dict[str, Any]) -> str:
    if event["kind"] == "decision":
        found = f": {faults_in_words(event['value'])}" if event["action"] == "check" else ""
        note = f" ({event['note']})" if event["note"] else ""
        return f"{event['reviewer']} {DECIDED[event['action']]}{found}{note}"
    notes = [f"score {event['score']:.2f}" if event["score"] is not None else None, event["detail"]]
    notes += [f"matches {event['related_id']}" if event["related_id"] else None]
    run = f"{event['job']} run {event['run_id']}" + ", not published" * (not event["published"])
    what = f"{ACTIONS[event['action']]} by {event['check']}: {words(event['reason']).lower()}"
    return "; ".join([what, *filter(None, notes)]) + f" [{run}]"


def whereabouts(place: dict[str, Any]) -> str:
    if place["table"] == "quarantine":
        old = "; later runs replaced the data without it" * place["replaced_since"]
        return f"in quarantine, as {words(place['reason']).lower()}{old}"
    return (
        "in the published data"
        if place["table"]
        else "not in the lake, which has only findings on it"
    )
