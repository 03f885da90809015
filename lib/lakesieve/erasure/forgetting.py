"""`forget`: showing an erasure, and carrying it out."""

import os
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pyarrow as pa

from lakesieve.engine import delta_log
from lakesieve.engine.choice import open_engine
from lakesieve.erasure import plan as planning
from lakesieve.erasure import run_files, selection, table_files
from lakesieve.erasure.plan import Plan
from lakesieve.erasure.request import Request
from lakesieve.errors import InputError
from lakesieve.jobs.definitions import listed
from lakesieve.lake import publish, runs, tables, tombstones
from lakesieve.lake.folder import Lake
from lakesieve.lake.tombstones import Tombstones, marks
from lakesieve.storage import places


def forget(
    lake: str | os.PathLike[str],
    *,
    id: Any = (),
    source: Any = (),
    group: Iterable[str] | Mapping[str, object] = (),
    confirm: bool = False,
) -> dict[str, Any]:
    """Erase rows, by their ids, their sources or `COL=VALUE`, from every table, version and report
    of the lake, for good. Without `confirm` it only says what it would do."""
    own = runs.existing(lake)
    groups = group if isinstance(group, Mapping) else listed(group)
    given = listed(id), [*map(os.fspath, listed(source))], groups
    if not confirm:
        return _described(own, _planned(own, *given)[0]) | {"erased": False}
    with publish.begin(own, open_engine("embedded", None, None)) as run:
        plan, request = _planned(own, *given)
        described = _described(own, plan)
        _bury(plan, request, run)
        for change in plan.runs:
            run_files.write(own, change)
        for table in planning.ORDER:
            files = plan.files[table.name], plan.changing[table.name]
            table_files.erase(table, *files, plan.edits.edit, run)
        places.remove_tree(run.folder)
    return described | {"erased": True}


def _planned(lake: Lake, ids: Any, sources: Any, groups: Any) -> tuple[Plan, Request]:
    summaries = [*lake.summaries()]
    request = Request.of(ids, sources, groups, summaries)
    _require_known(lake, request)
    plan = planning.planned(lake, request, summaries)
    return plan, request


def _require_known(lake: Lake, request: Request) -> None:
    """A misspelt name must not pass for an erasure."""
    earlier = Tombstones.of(lake)
    names = [("id", own, Request([(own, other)], {}, [])) for own, other in request.ids]
    names += [("group", f"{own[0]}={own[1]}", Request([], {}, [own])) for own in request.groups]
    open_names = {(flag, name): selection.sought(own).hashes for flag, name, own in names}
    open_names = {
        n: own for n, own in open_names.items() if not (earlier and earlier.hold(own).any())
    }
    for found in selection.hashes_in(lake, request) if open_names else ():
        open_names = {
            name: own for name, own in open_names.items() if not np.isin(own, found).any()
        }
        if not open_names:
            return
    for flag, name in open_names:
        advice = "; it takes a top-level column, with the value as it is stored" * (flag == "group")
        # An audit stores no rows, so a lake of audits cannot tell which groups it saw.
        if flag == "id" or not all(own.get("audit") for own in lake.summaries()):
            raise InputError(f"{lake.path} has no row with --{flag} {name}{advice}")


def _described(lake: Lake, plan: Plan) -> dict[str, Any]:
    rows = plan.edits.rows
    guarded = {own["data"].get("table") for own in lake.summaries() if own["data"]} - {None}
    return {
        "rows": rows.asked,
        "copies": rows.copies,
        "tables": {name: count for name, count in plan.rows.items() if count},
        "old_files": sum(not file.is_live for own in plan.changing.values() for file in own),
        "reports": [own.summary["run_id"] for own in plan.runs if own.summary.get("erased")],
        "exports": plan.exports,
        "similar_rows_stay": len(rows.staying),
        "staying_ids": planning.staying_ids(lake, rows),
        "other_tables": sorted(guarded),
    }


def _bury(plan: Plan, request: Request, run: publish.Run) -> None:
    """First of all, so that the rows stay out even if the rest is cut off."""
    rows, hashes = plan.edits.rows, {own for each in request.sources.values() for own in each}
    found: list[tuple[str, str | None, Any]] = [
        (tombstones.ID, None, rows.lasting_ids),
        (tombstones.ROW, None, rows.other_rows),
        (tombstones.TEXT, None, rows.texts),
        (tombstones.SOURCE, None, marks(tombstones.SOURCE, sorted(hashes))),
        *((tombstones.EXPORT, own["path"], [None]) for own in plan.exports),
    ]
    for name, *values in request.groups:
        keys = [f"{name}={value}" for value in values]
        found.append((tombstones.GROUP, name, marks(tombstones.GROUP, keys)))
    schema, now = tables.TOMBSTONES.schema, datetime.now(UTC)
    pieces = []
    for kind, column, own in found:
        fixed = zip((run.id, now, kind, column), schema.types, strict=False)
        lead = [pa.repeat(pa.scalar(*value), len(own)) for value in fixed]
        pieces.append(pa.table([*lead, pa.array(own, pa.int64())], schema=schema))
    run.confirm()
    if len(table := pa.concat_tables(pieces)):
        delta_log.append_for_good(run.lake.table(tables.TOMBSTONES), table)
