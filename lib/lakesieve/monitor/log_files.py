"""The actions in a Delta log's files. `deltalake` tells neither which commits changed data nor
how many rows a deletion vector hides."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import unquote

import msgspec
import pyarrow.parquet as pq

from lakesieve.storage import places
from lakesieve.storage.places import Place

Action = dict[str, Any]
COMMIT = re.compile(r"(\d{20})\.json")
CHECKPOINT = re.compile(
    r"(\d{20})\.checkpoint(?:\.\d{10}\.(\d{10})|\.[0-9a-f-]{36})?\.(?:parquet|json)"
)
NEEDED = re.compile(
    r"add\.(?:path|size|stats|stats_parsed\.numRecords|deletionVector\..*)|sidecar\.path"
    r"|metaData\.configuration\..*"
)


class Listing(NamedTuple):
    commits: list[int]
    # The newest whole checkpoint: its version, or -1, and its files.
    checkpoint: int
    files: list[Place]


def listing(log: Place) -> Listing:
    names, parts = [path.name for path in log.iterdir()], dict[tuple[int, int], list[Place]]()
    for match in filter(None, map(CHECKPOINT.fullmatch, names)):
        parts.setdefault((int(match[1]), int(match[2] or 1)), []).append(log / match[0])
    version, count = max(
        (key for key, files in parts.items() if len(files) >= key[1]), default=(-1, 0)
    )
    commits = sorted(int(match[1]) for match in map(COMMIT.fullmatch, names) if match)
    return Listing(commits, version, parts.get((version, count), [])[:count])


def commit_file(log: Place, version: int) -> Place:
    return log / f"{version:020}.json"


def actions(file: Place) -> Iterator[Action]:
    """With those of a checkpoint's side files."""
    for action in _decoded(file):
        if sidecar := action.get("sidecar"):
            yield from _decoded(
                file.parent / "_sidecars" / unquote(sidecar["path"]).rpartition("/")[2]
            )
        else:
            yield action


def _decoded(file: Place) -> Iterator[Action]:
    if file.suffix == ".json":
        yield from msgspec.json.Decoder(Action).decode_lines(file.read_bytes())
        return
    with pq.ParquetFile(places.reader(file)) as stored:
        names = [own.path for own in stored.schema if NEEDED.fullmatch(own.path)]
        for batch in stored.iter_batches(columns=names):
            yield from batch.to_pylist(maps_as_pydicts="lossy")


def file_key(action: Action) -> tuple[Any, ...]:
    """One file with two deletion vectors is two files to the log."""
    vector = action.get("deletionVector") or {}
    return unquote(action["path"]), vector.get("pathOrInlineDv"), vector.get("offset")


def live_rows(add: Action) -> int | None:
    stats = add.get("stats_parsed") or {}
    if add.get("stats"):
        stats = msgspec.json.decode(add["stats"])
    rows = stats.get("numRecords")
    return (
        None
        if rows is None
        else int(rows - (add.get("deletionVector") or {}).get("cardinality", 0))
    )
