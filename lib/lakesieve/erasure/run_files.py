"""The summaries and reports of runs, without what they said of erased rows."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from selectolax.lexbor import LexborHTMLParser

from lakesieve.erasure.edits import Edits
from lakesieve.jobs.settings import Settings
from lakesieve.lake import publish
from lakesieve.lake.folder import SUMMARY, Lake
from lakesieve.lake.runs import Summary
from lakesieve.report import page
from lakesieve.storage import places

# The report cuts ids off at 80 characters.
SHOWN_CHARACTERS = 60


class Change(NamedTuple):
    summary: Summary
    earlier: Summary | None


def changes(
    lake: Lake,
    runs: list[Summary],
    edits: Edits,
    touched: Collection[str],
    sources: Collection[str],
) -> Iterator[Change]:
    """`touched` are the ids of findings whose examples show an erased row."""
    starts = {own[:SHOWN_CHARACTERS] for own in touched}
    for at, run in enumerate(runs):
        is_blind = run["run_id"] in edits.blind_runs
        own = edits.mentions.summary(run, is_blind)
        if own != run or is_blind or starts & _shown_ids(lake, run):
            own |= {"erased": True}
        if run["data"]:
            held = [name for name in run["data"]["sources"] if name not in sources]
            own |= {"data": run["data"] | {"sources": held}}
        if own != run:
            yield Change(own, page.earlier(runs[at + 1 :], run["job"]))


def _shown_ids(lake: Lake, run: Summary) -> set[str]:
    if not (file := lake.runs / run["run_id"] / page.REPORT).is_file():
        return set()
    shown = LexborHTMLParser(file.read_bytes().decode()).css(".example code")
    return {node.text()[:SHOWN_CHARACTERS] for node in shown}


def write(lake: Lake, change: Change) -> None:
    """The report first: the summary is what tells that the run is done with."""
    run, folder = change.summary, lake.runs / change.summary["run_id"]
    if run.get("erased") and (folder / page.REPORT).is_file():
        defaults = Settings()
        checks = [getattr(defaults, name) for name in run["checks"]]
        report = page.report(run, checks, [], change.earlier, str(lake.path))
        places.write_whole(folder / page.REPORT, report)
    places.write_whole(folder / SUMMARY, publish.spelt(run))
