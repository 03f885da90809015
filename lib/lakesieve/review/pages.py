"""The pages that a reviewer reads."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from flask import Blueprint, Response, abort, g, render_template, request

from lakesieve.errors import InputError
from lakesieve.kernels.jit import Array
from lakesieve.lake import acceptance, decisions
from lakesieve.records.display import Shown
from lakesieve.report.examples import Example, with_item
from lakesieve.report.page import REPORT
from lakesieve.report.story import story
from lakesieve.review import spreadsheets
from lakesieve.review.deciding import boxes
from lakesieve.review.desk import Desk, Row
from lakesieve.review.findings import ACTIONS, Query

pages = Blueprint("pages", __name__)
PAGE, MOST_WORDS = 20, 200


class Card(NamedTuple):
    row: Row
    shown: Shown | None
    example: Example | None = None
    # How many rows match the same one.
    cluster: int = 0


class Paging(NamedTuple):
    number: int
    total: int

    @property
    def last(self) -> int:
        return max(-(-self.total // PAGE), 1)

    def cut(self, every: Any) -> Any:
        return every[(self.number - 1) * PAGE : self.number * PAGE]


def query_of(given: Any) -> Query:
    own = Query(**{name: str(given[name]) for name in Query._fields if name in given})
    return own._replace(words=own.words.strip()[:MOST_WORDS])


def _paging(total: int) -> Paging:
    return Paging(min(max(request.args.get("page", 1, int), 1), Paging(1, total).last), total)


@pages.get("/")
def findings() -> str:
    desk, query = g.desk, query_of(request.args)
    found = desk.findings
    others = found.matching(query._replace(action="", reason=""), desk.decided)
    within = found.matching(query._replace(reason=""), desk.decided)
    places = np.flatnonzero(found.matching(query, desk.decided))
    by_action = np.bincount(found.actions[others], minlength=len(ACTIONS)).tolist()
    by_reason = np.bincount(found.reasons[within], minlength=len(found.reason_names)).tolist()
    return render_template(
        "findings.html",
        query=query,
        paging=(paging := _paging(len(places))),
        cards=_cards(desk, paging.cut(places)),
        actions=dict(zip(ACTIONS.to_pylist(), by_action, strict=True)),
        reasons=sorted(zip(found.reason_names, by_reason, strict=True), key=lambda own: -own[1]),
    )


def _cards(desk: Desk, places: Array) -> list[Card]:
    found = desk.findings
    listed = found.table.take(places).to_pylist()
    questions = found.questions(own["related_id"] for own in listed)
    related = [*{own["related_id"] for own in listed} - {None, *questions}]
    others = dict(zip(related, desk.all_shown(desk.rows(related)), strict=True))
    rows, sizes = desk.rows(own["_id"] for own in listed), np.bincount(found.related)
    cards = []
    for at, own, row, shown in zip(places, listed, rows, desk.all_shown(rows), strict=True):
        example = with_item(Example(own, shown, others.get(own["related_id"])), questions)
        cards.append(
            Card(row, shown, example, sizes[found.related[at]] if own["related_id"] else 0)
        )
    return cards


def _plain_cards(desk: Desk, names: Sequence[str]) -> list[Card]:
    rows = desk.rows(names)
    return [*map(Card, rows, desk.all_shown(rows))]


@pages.get("/cluster")
def cluster() -> str:
    desk, name = g.desk, request.args["id"]
    number = desk.findings.ids.numbers(pa.array([name]))[0]
    places = np.flatnonzero((desk.findings.related == number) & (number < len(desk.findings.ids)))
    paging = _paging(len(places))
    if not (cards := _cards(desk, paging.cut(places))):
        abort(404, "No finding names that row.")
    is_row = name not in desk.findings.questions([name])
    keeper = _plain_cards(desk, [name])[0] if is_row else None
    return render_template("cluster.html", cards=cards, keeper=keeper, paging=paging)


@pages.get("/row")
def row() -> str:
    try:
        told = story(g.desk.lake, request.args["id"], g.desk.log)
    except InputError as error:
        abort(404, str(error))
    return render_template("row.html", story=told, card=_plain_cards(g.desk, [told["id"]])[0])


@pages.get("/fields")
def fields() -> dict[str, Any]:
    (own,) = g.desk.rows([request.args["id"]])
    if not own.is_readable:
        raise InputError("The lake does not hold this row's fields: mend the source.")
    return {"boxes": [box._asdict() for box in boxes(g.desk, own)]}


@pages.get("/sample")
def sample() -> str:
    drawn, verdicts = acceptance.latest(every := g.desk.log.decisions)
    names = sorted((own.row for own in drawn), key=lambda name: name in verdicts)
    return render_template(
        "sample.html",
        estimates=acceptance.estimates(every),
        verdicts=verdicts,
        paging=(paging := _paging(len(names))),
        cards=_plain_cards(g.desk, paging.cut(names)),
    )


@pages.get("/decisions")
def history() -> str:
    every = g.desk.log.decisions
    batches = [[*own] for _, own in groupby(reversed(every), lambda own: own.batch)]
    return render_template(
        "decisions.html",
        paging=(paging := _paging(len(batches))),
        batches=paging.cut(batches),
        undone={own.undoes for own in every},
        hunks=decisions.hunks,
    )


@pages.get("/report")
def report() -> Response:
    if not (file := g.desk.lake.runs / g.desk.run_id / REPORT).exists():
        abort(404, "The latest run is older than reports. Run the job again.")
    policy = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'"
    return Response(file.read_bytes(), headers={"Content-Security-Policy": policy})


@pages.get("/findings.csv")
def findings_file() -> Response:
    chosen = g.desk.findings.matching(
        query_of({"state": ""} | request.args.to_dict()), g.desk.decided
    )
    return _download(spreadsheets.of_findings(g.desk, g.desk.findings.table.filter(chosen)))


@pages.get("/decisions.csv")
def decisions_file() -> Response:
    return _download(spreadsheets.of_decisions(g.desk.log.decisions))


def _download(content: Any) -> Response:
    return Response(content, mimetype="text/csv", headers={"Content-Disposition": "attachment"})
