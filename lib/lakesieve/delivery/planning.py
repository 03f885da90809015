"""Which rows go into which shard, in what order. Neither depends on the engine or on how a table
is stored, so that an export can be rebuilt."""

import re
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakesieve.errors import InputError
from lakesieve.kernels.jit import Array
from lakesieve.kernels.patterns import leaves
from lakesieve.stages.shards import TASK_SHIFT
from lakesieve.stages.workspace import Workspace

TRAIN = "train"
KEYS = pa.schema(
    {"_set": pa.string(), "_file": pa.string(), "_line": pa.int64(), "_bytes": pa.int64()}
)
# Neighbouring rows make a lot, which is all that the driver sees.
LOT = ["_set", "_input", "_file", "_lot"]
LOTS_IN_SHARD, MOST_SETS, VALUE_BYTES = 16, 20, 8
IN_SHARD = [(name, "ascending") for name in ("_rank", "_line", "_id")]


class Plan(NamedTuple):
    # With `_task` for the shard, and `_rank` for the lot.
    rows: DataFrame
    shards: int


def keys_of(batch: pa.RecordBatch, sets: pa.Array, sources: pa.Array | None) -> dict[str, Any]:
    """`sources` is a lake's `_source`, by which its rows get their first order back."""
    found = {"_set": pc.utf8_lower(sets), "_bytes": _sizes(batch)}
    if sources is not None:
        file, line = pc.extract_regex(sources, r"(?s)^(?P<file>.*):(?P<line>\d{1,12})$").flatten()
        found |= {"_file": file, "_line": line.cast(pa.int64())}
    return found


def _sizes(batch: pa.RecordBatch) -> Array:
    sizes = np.full(len(batch), VALUE_BYTES)
    for column in batch.drop_columns("_shape").columns:
        for values, owners in leaves(column, np.arange(len(batch))):
            is_text = values.type in (pa.string(), pa.binary())
            own = pc.binary_length(values) if is_text else values.is_valid().cast(pa.int32())
            weights = own.fill_null(0).to_numpy() * (1 if is_text else VALUE_BYTES)
            sizes += np.bincount(owners, weights, len(batch)).astype(np.int64)
    return sizes


def planned(
    rows: DataFrame, shard_bytes: int, shuffle_seed: int | None, workspace: Workspace
) -> Plan:
    rows = rows.fillna({"_set": TRAIN, "_file": "", "_bytes": VALUE_BYTES})
    count, size = rows.agg(F.count("*"), F.sum("_bytes")).collect()[0]
    if not count:
        return Plan(rows, 0)
    width = max(1, shard_bytes // LOTS_IN_SHARD * count // size)
    placed = _placed(rows, count, shuffle_seed).withColumn("_lot", F.floor(F.col("_line") / width))
    names = [own[0] for own in rows.select("_set").distinct().limit(MOST_SETS + 1).collect()]
    _require_usable(names)
    lots = sorted(placed.groupBy(*LOT).agg(F.sum("_bytes")).collect(), key=_order)
    table = pa.table({name: [lot[at] for lot in lots] for at, name in enumerate(LOT)})
    tasks = _shards([lot[0] for lot in lots], [lot[-1] for lot in lots], shard_bytes)
    table = table.append_column("_task", pa.array(tasks))
    table = table.append_column("_rank", pa.array(np.arange(len(lots))))
    return Plan(workspace.frame_of(table).join(placed, LOT), tasks[-1] + 1)


def _placed(rows: DataFrame, count: int, shuffle_seed: int | None) -> DataFrame:
    """A table's rows have no order of their own, and go by a hash of their ids."""
    drawn = F.pmod(F.xxhash64("_id", F.lit(str(shuffle_seed))), F.lit(count))
    if shuffle_seed is not None:
        return rows.withColumns(
            {"_input": F.lit(0).cast("long"), "_file": F.lit(""), "_line": drawn}
        )
    read = F.pmod("_place", F.lit(1 << TASK_SHIFT))
    line = F.coalesce("_line", F.when(read > 0, read), drawn)
    return rows.withColumns({"_input": F.shiftright("_place", TASK_SHIFT), "_line": line})


def _order(lot: Any) -> tuple[Any, ...]:
    name, number, file, place, _ = lot
    return name != TRAIN, name, number, re.sub(r"\d+", lambda n: n[0].zfill(20), file), file, place


def _shards(sets: list[str], sizes: list[int], shard_bytes: int) -> list[int]:
    numbers, number, filled = [], -1, 0
    for at, size in enumerate(sizes):
        if not at or sets[at] != sets[at - 1] or filled + size > shard_bytes:
            number, filled = number + 1, 0
        numbers.append(number)
        filled += size
    return numbers


def _require_usable(names: list[str]) -> None:
    advice = "name another column with --split-by, or give --split-by ''"
    if len(names) > MOST_SETS:
        raise InputError(f"the rows have over {MOST_SETS} splits: {advice}")
    # `datasets` keeps the name `all` for itself.
    if odd := [own for own in names if not re.fullmatch(r"\w{1,60}", own) or own == "all"]:
        raise InputError(f"a split cannot be named {odd[0][:60]!r}: {advice}")
