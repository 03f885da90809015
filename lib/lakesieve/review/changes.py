"""The requests that change a lake."""

import json
import subprocess
import sys
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from flask import Blueprint, current_app, g, request
from msgspec import Meta, Struct

from lakesieve.errors import InputError
from lakesieve.review.deciding import Box, Click
from lakesieve.review.desk import Row
from lakesieve.review.pages import query_of

changes = Blueprint("changes", __name__)
MOST_ROWS, MOST_EDITED = 50_000, 2000
Asked = TypeVar("Asked", bound="Signed")


class Signed(Struct, kw_only=True):
    reviewer: Annotated[str, Meta(pattern=r"\S", max_length=100)]
    note: Annotated[str, Meta(max_length=2000)] = ""


class Deciding(Signed):
    action: Literal["keep", "drop", "relabel", "correct", "check"]
    # By id, the content that the reviewer saw. Or all that match a query in the run that they saw.
    rows: dict[str, str | None] = {}
    query: dict[str, str] | None = None
    run_id: str = ""
    label: str = ""
    boxes: list[Box] = []
    faults: list[str] = []


class Undoing(Signed):
    # By default, the reviewer's own last.
    batch: str | None = None


class Drawing(Signed):
    size: Annotated[int, Meta(ge=1, le=5000)]
    seed: Annotated[int, Meta(ge=0, le=2**32)]


def _asked(kind: type[Asked]) -> tuple[Asked, Click]:
    try:
        asked = msgspec.json.decode(request.data, type=kind)
    except msgspec.DecodeError as error:
        raise InputError(
            "Enter your name first." if "reviewer" in str(error) else str(error)
        ) from None
    return asked, Click(g.desk, asked.reviewer.strip(), asked.note.strip())


def _stored(click: Click) -> dict[str, Any]:
    click.store()
    return {"batch": click.batch, "rows": len(click.made)}


@changes.post("/decide")
def decide() -> dict[str, Any]:
    asked, click = _asked(Deciding)
    more = {"relabel": [asked.label], "correct": [asked.boxes], "check": [asked.faults]}
    rows = _rows(asked)
    # Among many, a record that could not be read is passed over.
    readable = [row for row in rows if row.is_readable or not row.held]
    for row in readable if readable and asked.action != "drop" else rows:
        getattr(click, asked.action)(row, *more.get(asked.action, ()))  # type: ignore[misc]
    return _stored(click)


def _rows(asked: Deciding) -> list[Row]:
    desk, names = g.desk, [*asked.rows]
    if asked.query is not None:
        chosen = desk.findings.matching(query_of(asked.query), desk.decided)
        names = desk.findings.table["_id"].filter(chosen).unique().to_pylist()
    if len(names) > (most := MOST_ROWS if asked.action in ("keep", "drop") else MOST_EDITED):
        raise InputError(
            f"That is over {most:,} rows at once. Narrow the list, or change a setting."
        )
    rows: list[Row] = desk.rows(names)
    is_seen = all(asked.rows.get(row.id, row.content) == row.content for row in rows)
    if not is_seen or (asked.query is not None and asked.run_id != desk.run_id):
        raise InputError(
            "A run has changed the rows since this page was loaded. Look at them again."
        )
    if any(not (row.held or desk.findings.names(row.id)) for row in rows):
        raise InputError("The lake has no such row.")
    return rows


@changes.post("/undo")
def undo() -> dict[str, Any]:
    asked, click = _asked(Undoing)
    if not (batch := asked.batch or g.desk.last_batch_of(click.reviewer)):
        raise InputError("You have no decision to undo.")
    click.undo(batch)
    return _stored(click)


@changes.post("/sample")
def draw() -> dict[str, Any]:
    asked, click = _asked(Drawing)
    click.draw(asked.size, asked.seed)
    return _stored(click)


@changes.post("/publish")
def publish() -> dict[str, Any]:
    """In a process of its own, which gives the engine's memory back. Others go on reviewing."""
    command = [sys.executable, "-P", "-m", "lakesieve", "publish", str(g.desk.lake.path), "--json"]
    command += [f"--config={own}" for own in filter(None, [current_app.config["SETTINGS"]])]
    g.held.close()
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode not in (0, 1):
        raise InputError(f"Nothing was published. {done.stderr.strip().rpartition('error: ')[2]}")
    summary = json.loads(done.stdout)
    if not summary["published"]:
        raise InputError(
            f"The gate failed, so nothing was published: {'; '.join(summary['messages'])}"
        )
    return {"rows": summary["rows"]["kept"], "removed": summary["rows"]["quarantined"]}
