"""Writing all the shards of an export, ready to be published."""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import pyarrow.parquet as pq

from lakesieve.delivery import card, column_types, manifest, trainer_info
from lakesieve.delivery.column_types import JSON, Types
from lakesieve.delivery.destination import Destination
from lakesieve.delivery.formats import SUFFIXES
from lakesieve.delivery.planning import Plan
from lakesieve.delivery.writing import LEFT_OUT, Shard, Writer
from lakesieve.engine import parts
from lakesieve.engine.parts import Written
from lakesieve.records import spreadsheets
from lakesieve.stages.workspace import Workspace
from lakesieve.storage import places

SENT = ("_task", "_rank", "_line", "_row", "_id", "_set", "_bytes", "_reason", "_origin")
LISTED = ["_id", "_source", "reason", "detail"]


@dataclass(frozen=True, eq=False)
class Delivered:
    # As the manifest lists them.
    shards: list[dict[str, Any]]
    features: list[dict[str, Any]] | None
    reading: dict[str, Any] | None
    left_out: Written


def delivered(plan: Plan, writer: Writer, to: Destination, workspace: Workspace) -> Delivered:
    workspace.announce("writing shards")
    shards: list[Shard] = []
    if plan.shards:
        rows = plan.rows.select(*SENT)
        shards = workspace.run_groups(rows, plan.shards, writer.convert, holds_gil=True)
    left_out = parts.written(writer.scratch, LEFT_OUT, chain(*(own.left_out for own in shards)))
    shards = sorted((own for own in shards if own.rows), key=lambda own: own.number)
    types = _types(shards, writer.format)
    if shards and not writer.is_lines:
        with workspace.workers.running():
            shards = workspace.workers.run_tasks(shards, partial(writer.finish, types))
        shards.sort(key=lambda own: own.number)
    if left_out.rows:
        _list(left_out, to)
    readings = chain(*(own.readings for own in shards))
    return Delivered(
        _named(shards, SUFFIXES[writer.format], to),
        card.features(types) if writer.is_lines else None,
        None if writer.format == "hdf5" else trainer_info.common(readings),
        left_out,
    )


def _types(shards: list[Shard], format: str) -> Types:
    types = column_types.merged(own.types for own in shards)
    if format != "hdf5":
        return types
    keys, rows = sum((own.keys for own in shards), Counter[str]()), sum(own.rows for own in shards)
    return {name: kind if keys[name] == rows else JSON for name, kind in types.items()}


def _named(shards: list[Shard], suffix: str, to: Destination) -> list[dict[str, Any]]:
    totals, done, found = Counter(own.set for own in shards), Counter[str](), []
    for shard in shards:
        name = shard.set
        path = f"{name}/{name}-{done[name]:05}-of-{totals[name]:05}.{suffix}"
        done[name] += 1
        size = shard.file.stat().st_size
        (to.whole / name).mkdir(exist_ok=True)
        places.transfer(shard.file, to.whole / path)
        found.append(
            {"path": path, "split": name, "rows": shard.rows, "bytes": size, "sha256": shard.sha256}
        )
    return found


def _list(left_out: Written, to: Destination) -> None:
    with places.writer(to.whole / manifest.LEFT_OUT) as file:
        file.write(f"\ufeff{spreadsheets.lines([LISTED])}".encode())
        for part in left_out.files:
            with places.reader(part) as source:
                for batch in pq.ParquetFile(source).iter_batches(columns=LISTED):
                    file.write(
                        spreadsheets.lines(own.values() for own in batch.to_pylist()).encode()
                    )
