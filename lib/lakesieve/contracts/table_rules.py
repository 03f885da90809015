"""The rules that no row can break alone: keys and freshness."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from lakesieve.contracts import temporal
from lakesieve.contracts.rules import Freshness, Key
from lakesieve.contracts.values import Records
from lakesieve.kernels.buffers import as_numpy
from lakesieve.kernels.digests import digests
from lakesieve.kernels.jit import GOLDEN, Array, mixed
from lakesieve.records import cells, json_text
from lakesieve.stages.kinds import marked
from lakesieve.stages.workspace import Workspace


def key_hashes(records: Records, key: Key) -> tuple[Array, Array]:
    """Two words for each row, and which rows have every field of the key."""
    total, whole = np.zeros((len(records.batch), 2), np.uint64), np.ones(len(records.batch), bool)
    for path in key.fields:
        own = _key_column(records, path)
        total = mixed(total * GOLDEN + digests(own))
        whole &= as_numpy(own.is_valid())
    return total.view(np.int64), whole


def _key_column(records: Records, path: tuple[str, ...]) -> pa.Array:
    """As text, in which 7, 7.0 and a CSV file's 007 in a column of integers are the same."""
    own, types = records.column(path[0]), records.view.schemas.field(path[0]).types
    if path[1:] or records.is_nested(path[0]) or pa.types.is_nested(own.type):
        values = records.values(path[0])
        for step in path[1:]:
            values = [value.get(step) if type(value) is dict else None for value in values]
        own = pa.array(
            [v if v is None or type(v) is str else json_text.canonical(v).decode() for v in values],
            pa.string(),
        )
    if own.type == pa.binary():
        return own
    text = own.cast(pa.string())
    if pa.types.is_floating(own.type) or (
        own.type == pa.string() and types & {"integer", "number"} and "string" not in types
    ):
        as_numbers = (
            cells.parsed(own, kind).cast(pa.string()) for kind in (pa.int64(), pa.float64())
        )
        return pc.coalesce(*as_numbers, text)
    return text


def repeats(
    rows: DataFrame, workspace: Workspace, key: Key, names: list[str], action: str | None
) -> DataFrame:
    """The rows whose key an earlier row has. One that another rule has `_doomed` comes last."""
    own = rows.where(F.col(names[0]).isNotNull()).select(
        "_row", "_id", "_place", "_published", "_doomed", *names
    )
    order = (F.desc("_published"), "_doomed", "_place")
    same = Window.partitionBy(*names).orderBy(*order, "_id")
    led = workspace.sharing(own, *names).withColumns(
        {
            "turn": F.row_number().over(same),
            "related_id": F.first("_id").over(same),
            "is_held": F.first("_published").over(same),
        }
    )
    later = led.where((F.col("turn") > 1) & (F.col("is_held") | F.lit(not key.against_lake_only)))
    fields = ", ".join(map(".".join, key.fields))
    where = F.when(F.col("is_held"), "a published row").otherwise("an earlier row")
    detail = F.concat(F.lit(f"{fields}: it repeats "), where)
    return marked(later.withColumn("detail", detail), key.rule, action)


def times_of(records: Records, promise: Freshness) -> pa.Array:
    column = records.column(promise.field)
    spec = {**promise.time, "kind": "date"} if column.type == pa.date32() else promise.time
    own = temporal.of_column(column, spec)
    if own.null_count == column.null_count:
        return own
    return pa.array(
        [temporal.microseconds(v, spec) for v in records.values(promise.field)], pa.int64()
    )
