"""Which runs made `data` what it is, by their summaries."""

from collections.abc import Iterable
from typing import Any

from lakesieve.errors import InputError
from lakesieve.lake.folder import Lake, is_lake
from lakesieve.records.options import Reading
from lakesieve.storage.places import place_of

Summary = dict[str, Any]


def existing(place: Any) -> Lake:
    if not is_lake(path := place_of(place).resolve()):
        raise InputError(f"{path} is not a lake: give the folder that a job had as --out")
    if next(Lake(path).summaries(), None) is None:
        raise InputError(f"no run has finished in {path}")
    return Lake(path)


def behind_data(lake: Lake) -> list[Summary]:
    return behind(lake.summaries())


def behind(newest_first: Iterable[Summary]) -> list[Summary]:
    """Oldest first: the last run that started over, and those that published since."""
    found = []
    for summary in (own for own in newest_first if own["published"]):
        found.append(summary)
        is_guarded = "table" in summary["data"]
        if is_guarded or not (summary["settings"]["append"] or summary.get("revision")):
            break
    return found[::-1]


def decisions_applied(runs: list[Summary]) -> int:
    """An append leaves the rows that are published as they are, so it does not count."""
    whole = [own for own in runs if own.get("revision")] or runs[:1]
    check = whole[-1]["checks"].get("decisions", {}) if whole else {}
    return int(check.get("metrics", {}).get("decisions", 0))


def reading_of(summary: Summary) -> Reading:
    return Reading.model_validate(
        {name: summary["settings"].get(name) for name in ("text", "id", "label", "image")}
    )
