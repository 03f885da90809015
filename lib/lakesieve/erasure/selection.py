"""Which stored rows go: those that were asked for, and the copies that are not published."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakesieve.erasure import table_files
from lakesieve.erasure.request import Request
from lakesieve.erasure.table_files import File
from lakesieve.kernels.buffers import as_numpy
from lakesieve.kernels.digests import row_digests
from lakesieve.kernels.jit import Array
from lakesieve.kernels.patterns import matching
from lakesieve.lake import stored, tombstones
from lakesieve.lake.folder import Lake
from lakesieve.lake.tables import DATA, FINDINGS, QUARANTINE, TABLES
from lakesieve.lake.tombstones import GROUP, ID, Tombstones, marks, record_marks
from lakesieve.records import groups
from lakesieve.records.content import content_of
from lakesieve.records.options import Reading

ROW = np.dtype(
    [(n, np.int64) for n in ("id", "record", "text", "row", "origin")]
    + [(name, bool) for name in ("asked", "live", "is_hash")]
)
COPIES = "\"check\" = 'duplicates' AND action = 'drop' AND related_id IS NOT NULL"
LEAST_SOUGHT = 4
HASH = r"^[0-9a-f]{32}(?:$|[-~])"


@dataclass(frozen=True)
class Selection:
    # Which rows go, for each file of `data` and `quarantine` that has any.
    masks: dict[File, Array]
    # Hashes. An id that a published row shares with an erased one is only in `shared_ids`.
    ids: Array
    records: Array
    texts: Array
    # For tombstones: the records whose ids are hashes or were asked for, and the other rows.
    lasting_ids: Array
    other_rows: Array
    shared_ids: Array
    stored_records: Array
    # The ids of published rows that stay, though an erased row repeats them.
    staying: Array
    asked: int
    copies: int

    def has(self, ids: pa.Array) -> Array:
        found: Array = np.isin(marks(ID, ids), self.ids) | np.isin(record_marks(ids), self.records)
        return found


def sought(request: Request) -> Tombstones:
    ids = pa.array([own for spellings in request.ids for own in spellings], pa.string())
    keys = [f"{name}={value}" for name, *spellings in request.groups for value in spellings]
    hashes = np.unique(np.concatenate([record_marks(ids), marks(GROUP, keys)]))
    return Tombstones(hashes, tuple({name for name, _, _ in request.groups}))


def selected(lake: Lake, files: list[File], request: Request) -> Selection:
    """With the rows that an erasure which was cut off has left."""
    own, earlier = sought(request), Tombstones.of(lake)
    hashes = np.union1d(own.hashes, earlier.hashes) if earlier else own.hashes
    wanted = Tombstones(hashes, own.group_columns + (earlier.group_columns if earlier else ()))
    per_file = table_files.each(partial(_rows, request, wanted), files)
    rows = np.concatenate([np.empty(0, ROW), *per_file])
    # A reviewer may have changed what an older version of the row is found by.
    rows["asked"] = np.isin(rows["origin"], rows["origin"][rows["asked"]])
    asked, stays = rows[rows["asked"]], rows[rows["live"] & ~rows["asked"]]
    copies, keepers = _copies(lake, asked["id"])
    is_copy = np.isin(rows["id"], np.setdiff1d(copies, stays["id"]))
    texts = np.setdiff1d(rows["text"][rows["asked"] | is_copy], [0, *np.unique(stays["text"])])
    records = np.setdiff1d(asked["record"], stays["record"])
    goes = rows["asked"] | is_copy | np.isin(rows["text"], texts) | np.isin(rows["record"], records)
    gone = rows[goes]
    named = record_marks(pa.array([own for pair in request.ids for own in pair], pa.string()))
    is_repeated = np.isin(stays["text"], np.setdiff1d(gone["text"], 0))
    is_repeated |= np.isin(stays["id"], keepers)
    lasting = np.union1d(gone["record"][gone["is_hash"]], named)
    masks = np.split(goes, np.cumsum([len(own) for own in per_file]))
    count = len(np.unique(asked["id"]))
    return Selection(
        {file: mask for file, mask in zip(files, masks, strict=False) if mask.any()},
        np.setdiff1d(gone["id"], stays["id"]),
        np.setdiff1d(np.union1d(gone["record"], named), np.append(stays["record"], 0)),
        texts,
        np.setdiff1d(lasting, np.append(stays["record"], 0)),
        np.setdiff1d(gone["row"][~gone["is_hash"]], stays["row"]),
        np.intersect1d(gone["id"], stays["id"]),
        np.unique(rows["record"]),
        stays["id"][is_repeated],
        count,
        len(np.unique(gone["id"])) - count,
    )


def hashes_in(lake: Lake, request: Request) -> Iterator[Array]:
    """Of every id in the lake, and of every value in the columns of the request's groups."""
    names = tuple(name for name, _, _ in request.groups)
    for table in (own for own in reversed(TABLES) if "_id" in own.erasure_keys):
        for file in table_files.whole(table_files.files_of(lake, table)):
            for batch in file.batches():
                yield record_marks(batch["_id"])
                if names and table in (DATA, QUARANTINE):
                    options = Reading.model_construct(group=names)
                    keys = groups.of_rows(stored.as_read(batch), options, strict=False)
                    yield marks(GROUP, keys.flatten())


def _rows(request: Request, wanted: Tombstones, file: File) -> Array:
    found = [np.empty(0, ROW)]
    for batch in file.batches():
        rows, read = np.zeros(len(batch), ROW), stored.as_read(batch)
        rows["id"], rows["record"] = marks(ID, batch["_id"]), record_marks(batch["_id"])
        content = content_of(read, Reading.model_construct())
        rows["text"], rows["row"] = (
            tombstones.text_marks(content),
            tombstones.row_marks(batch["_id"], read, content),
        )
        rows["origin"], rows["is_hash"] = (
            row_digests(batch.select(["_id", "_source"]))[:, 0],
            matching(batch["_id"], HASH),
        )
        names = pc.replace_substring_regex(batch["_source"], r"(?::\d+|@v\d+)$", "")
        rows["asked"] = as_numpy(pc.is_in(names, pa.array([*request.sources], pa.string())))
        rows["asked"] |= (
            wanted.hold(rows["record"]) | wanted.hold(rows["row"]) | wanted.hold_groups(read)
        )
        rows["asked"] |= _mentions(batch, request) if file.table != DATA else False
        rows["live"] = file.is_live and file.table == DATA
        found.append(rows)
    return np.concatenate(found)


def _mentions(removed: pa.RecordBatch, request: Request) -> Array:
    """An unreadable record has no columns, only its text."""
    named = [("", own) for own, _ in request.ids] + [own[:2] for own in request.groups]
    cells = []
    for name, value in named:
        spelt = "|".join(map(_literal, {value, json.dumps(value)[1:-1]}))
        # A short value counts only under its own key.
        is_short = value.isascii() and len(value) < LEAST_SOUGHT
        lead = rf"(?i:{_literal(name)})[\"']?\s*:\s*\[?" if is_short else r"(?:^|[:,;|\t\[])"
        cells += [rf"""{lead}\s*["']?(?:{spelt})["']?\s*(?:$|[,;|\t\]}}])"""] * bool(
            name or not is_short
        )
    return matching(removed["_raw"], "|".join(cells)) if cells else np.zeros(len(removed), bool)


def _literal(text: str) -> str:
    return re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", text)


def _copies(lake: Lake, asked: Array) -> tuple[Array, Array]:
    """The rows that were removed as copies of these, and those of which these were copies."""
    copies, keepers = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    for batch in stored.batches(lake, FINDINGS, COPIES, ["_id", "related_id"]):
        own, related = marks(ID, batch["_id"]), marks(ID, batch["related_id"])
        copies.append(own[np.isin(related, asked)])
        keepers.append(related[np.isin(own, asked)])
    return np.concatenate(copies), np.concatenate(keepers)
