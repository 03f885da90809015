"""The tables that a report shows of a tally."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lakesieve.lake.tables import ANNOTATOR_PAIRS, ANNOTATORS, ASSIGNMENTS
from lakesieve.stages.checks import Grid
from lakesieve.votes.tally import Tally

MATRIX, LISTED = 12, 30
TITLES = {
    "annotator": "Annotator",
    "votes": "Votes",
    "ability": "Ability",
    "low": "95% from",
    "high": "to",
    "self_agreement": "Agrees with self",
    "seconds": "Seconds a vote",
}


def grids(tally: Tally) -> dict[str, Grid]:
    busiest = tally.tables[ANNOTATORS.name].sort_by(
        [("votes", "descending"), ("annotator", "ascending")]
    )
    listed = busiest[:LISTED].sort_by([("ability", "descending"), ("annotator", "ascending")])
    filled = [name for name in TITLES if listed[name].null_count < len(listed)]
    work = tally.tables[ASSIGNMENTS.name][:10].select(["item", "annotator", "confidence"])
    times = [[own["start"], own["votes"], own["entropy"], own["drift"]] for own in tally.windows]
    found = {
        "Cohen's kappa between the busiest annotators": _kappas(
            tally, busiest["annotator"][:MATRIX].to_pylist()
        ),
        f"The {len(listed)} busiest annotators": Grid(
            [TITLES[n] for n in filled], _rows(listed.select(filled))
        ),
        "Vote entropy over time": Grid(["From", "Votes", "Bits an item", "Drift"], times[-LISTED:]),
        "The first items to label again": Grid(["Item", "Ask", "Confidence now"], _rows(work)),
    }
    return {title: grid for title, grid in found.items() if grid.rows}


def _rows(table: pa.Table) -> list[list[Any]]:
    return [[*row.values()] for row in table.to_pylist()]


def _kappas(tally: Tally, names: list[str]) -> Grid:
    pairs = tally.tables[ANNOTATOR_PAIRS.name]
    own = pairs.filter(pc.field("annotator").isin(names) & pc.field("other").isin(names))
    kappas = {
        frozenset(pair): kappa
        for *pair, kappa in _rows(own.select(["annotator", "other", "kappa"]))
    }
    rows = [[name, *(kappas.get(frozenset([name, other])) for other in names)] for name in names]
    return Grid(
        ["", *names], rows * any(own is not None for own in kappas.values()), is_matrix=True
    )
