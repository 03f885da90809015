"""All that an erasure would change, worked out before anything is."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from lakesieve.erasure import run_files, selection, table_files
from lakesieve.erasure.edits import Edits
from lakesieve.erasure.mentions import Mentions, strings_in
from lakesieve.erasure.request import DATAFRAME, Request
from lakesieve.erasure.selection import Selection
from lakesieve.erasure.table_files import File
from lakesieve.lake import runs, stored, tables
from lakesieve.lake.folder import Lake
from lakesieve.lake.runs import Summary
from lakesieve.lake.tombstones import ID, marks, record_marks
from lakesieve.records import json_text
from lakesieve.records.layouts import folded

# The tables that hold the rows go last, so that an erasure that is cut off can be worked out again.
ROW_TABLES = (tables.QUARANTINE, tables.DATA)
ORDER = (
    *(own for own in tables.TABLES if own not in (*ROW_TABLES, tables.TOMBSTONES)),
    *ROW_TABLES,
)
SHOWN_IDS = 20


@dataclass(frozen=True)
class Plan:
    edits: Edits
    # By table: all its files, those that change, and how many rows of its current version do.
    files: dict[str, list[File]]
    changing: dict[str, list[File]]
    rows: dict[str, int]
    runs: list[run_files.Change]
    exports: list[dict[str, Any]]


def planned(lake: Lake, request: Request, summaries: list[Summary]) -> Plan:
    files = {own.name: table_files.files_of(lake, own) for own in ORDER}
    readable = {name: table_files.whole(own) for name, own in files.items()}
    held = [file for own in ROW_TABLES for file in readable[own.name]]
    rows = selection.selected(lake, held, request)
    mentions = _mentions(lake, rows, readable[tables.DATA.name], summaries)
    edits = Edits(
        rows,
        replace(mentions, values=mentions.values | request.group_values),
        [run["run_id"] for run in summaries if _is_blind(lake, run, request, rows)],
        [run["run_id"] for run in runs.behind_data(lake)],
        _voters(request, summaries),
    )
    counts = {file: int(mask.sum()) for file, mask in rows.masks.items()}
    others = [file for own in ORDER if own not in ROW_TABLES for file in readable[own.name]]
    counts |= zip(others, table_files.each(lambda file: _changed(file, edits), others), strict=True)
    changing = {name: [file for file in own if counts.get(file)] for name, own in files.items()}
    findings = stored.batches(lake, tables.FINDINGS, names=["run_id", "_id", "related_id"])
    touched = {n for own in findings for n in own["_id"].filter(edits.is_touched(own)).to_pylist()}
    return Plan(
        edits,
        files,
        changing,
        {name: sum(counts[f] for f in own if f.is_live) for name, own in changing.items()},
        [*run_files.changes(lake, summaries, edits, touched, request.sources)],
        _exports(lake, rows, summaries),
    )


def _changed(file: File, edits: Edits) -> int:
    count = 0
    for before, after in table_files.edited(file, edits.edit):
        if after is not before:
            left = Counter(map(repr, after.to_pylist())) if len(after) == len(before) else None
            same = sum(repr(row) in left for row in before.to_pylist()) if left else len(after)
            count += len(before) - same
    return count


def _reads_elsewhere(lake: Lake, run: Summary) -> bool:
    own = {str(lake.table(table)) for table in ROW_TABLES}
    return any(source["path"] not in own for source in run["inputs"])


def _is_blind(lake: Lake, run: Summary, request: Request, rows: Selection) -> bool:
    """An audit or a failed run quotes rows that the lake may not hold."""
    paths = {own["path"] or DATAFRAME for own in run["inputs"]}
    if run["published"] or not _reads_elsewhere(lake, run):
        return False
    named = (record_marks(pa.array(spellings, pa.string())) for spellings in request.ids)
    is_unknown = any(not np.isin(own, rows.stored_records).any() for own in named)
    is_possible = (request.groups and run["job"] != "agreement") or is_unknown
    return bool(is_possible or paths & request.sources.keys())


def _voters(request: Request, summaries: list[Summary]) -> dict[str, set[str]]:
    settings = [own["settings"]["agreement"] for own in summaries if own["job"] == "agreement"]
    found = {}
    for role in ("item", "annotator"):
        names = {folded(own[role]) for own in settings}
        found[role] = {v for name, *values in request.groups if name in names for v in values}
    return found | {"other": found["annotator"]}


def _mentions(lake: Lake, rows: Selection, data: list[File], summaries: list[Summary]) -> Mentions:
    def read(file: File, is_erased: bool) -> Iterator[pa.RecordBatch]:
        at, mask = 0, rows.masks.get(file)
        for batch in file.batches():
            own = batch if mask is None else batch.filter(mask[at : at + len(batch)] == is_erased)
            at += len(batch)
            yield from [stored.as_read(own)] * bool(len(own))

    profiles = stored.read(lake, tables.PROFILES)["profile"].drop_null().to_pylist()
    derived = [[own["checks"] for own in summaries], *map(json_text.loads, profiles)]
    known = {*strings_in(derived)}
    return Mentions.of(
        chain.from_iterable(read(file, True) for file in rows.masks),
        chain.from_iterable(read(file, False) for file in data if file.is_live),
        known,
        "\n".join({message for own in summaries for message in own["messages"]}),
    )


def _exports(lake: Lake, rows: Selection, summaries: list[Summary]) -> list[dict[str, Any]]:
    counts = Counter[str]()
    for batch in stored.batches(lake, tables.EXPORTS):
        ids = batch["_id"]
        is_held = rows.has(ids) | np.isin(marks(ID, ids), rows.shared_ids)
        counts.update(batch["run_id"].filter(is_held).to_pylist())
    return [
        {"path": own["settings"]["export"]["to"], "run_id": name, "rows": counts[name]}
        for own in reversed(summaries)
        if counts[name := own["run_id"]] and own["verdict"] != "fail"
    ]


def staying_ids(lake: Lake, rows: Selection) -> list[str]:
    found: list[str] = []
    for batch in stored.batches(lake, tables.DATA, names=["_id"]) if len(rows.staying) else ():
        found += batch[0].filter(np.isin(marks(ID, batch[0]), rows.staying))[:SHOWN_IDS].to_pylist()
    return sorted(found)[:SHOWN_IDS]
