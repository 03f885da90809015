"""Groups of rows that band keys connect. Only keys and row numbers are shuffled."""

from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakesieve.engine.base import Stash
from lakesieve.engine.parts import Batches, gathered
from lakesieve.kernels import buckets
from lakesieve.kernels.buffers import as_numpy, blob_words, blobs, frozen
from lakesieve.kernels.components import components
from lakesieve.stages.workspace import Workspace

PACKED = pa.schema({"_task": pa.int32(), "pairs": pa.binary()})
LINKS = pa.schema({"left": pa.int64(), "right": pa.int64()})
GROUPS = pa.schema({"_row": pa.int64(), "_group": pa.int64()})
# A reducer's table fits a processor's cache at the lower figure, and its memory at the upper.
KEYS_IN_REDUCER = (1 << 19, 1 << 24)
LINKS_IN_TASK = 8_000_000


def candidate_groups(
    rows: DataFrame, bands: int, workspace: Workspace, most_sharing: int | None = None
) -> Stash:
    """`_row` and `_group` for each row that shares a band key with another. A key that more than
    `most_sharing` rows have is ignored."""
    keys = workspace.rows * bands
    reducers = max(min(keys // KEYS_IN_REDUCER[0], 256), keys // KEYS_IN_REDUCER[1]) + 1
    pack = partial(_pack, reducers)
    packed = workspace.keyed(rows.select("_row", "_bands"), pack, PACKED)
    links = workspace.map_groups(packed, reducers, partial(_link, most_sharing), LINKS)
    if keys <= LINKS_IN_TASK:
        return workspace.stash(_connected_at_once(links, workspace))
    return workspace.stash(connected(workspace.stash(links), workspace))


def _pack(reducers: int, batches: Batches) -> Batches:
    for table in gathered(batches, 16 << 20):
        keys = blob_words(table["_bands"]).reshape(table.num_rows, -1)
        pairs, offsets = buckets.scattered(keys, as_numpy(table["_row"]), reducers)
        packed = pa.record_batch(
            [np.arange(reducers, dtype=np.int32), blobs(pairs, offsets)], PACKED.names
        )
        yield packed.filter(np.diff(offsets) > 0) if (np.diff(offsets) == 0).any() else packed


def _link(most_sharing: int | None, table: pa.Table) -> Batches:
    pairs = blob_words(table["pairs"]).reshape(-1, 2)
    if most_sharing:
        _, bucket, sizes = np.unique(pairs[:, 0], return_inverse=True, return_counts=True)
        pairs = pairs[sizes[bucket] <= most_sharing]
    found = buckets.links(frozen(pairs))
    yield pa.record_batch([found[:, 0], found[:, 1]], schema=LINKS)


def connected(links: Stash, workspace: Workspace, turn: int = 0) -> DataFrame:
    """Connected components. A graph too large for one task is shrunk until it fits, by merging
    each node into a neighbour; a fresh hash picks which, so that long paths shrink too."""
    if links.rows <= LINKS_IN_TASK:
        return _connected_at_once(links.frame, workspace)
    ends = (("left", "right"), ("right", "left"), ("left", "left"), ("right", "right"))
    pairs = F.explode(
        F.array(*(F.struct(F.col(a).alias("a"), F.col(b).alias("b")) for a, b in ends))
    )
    neighbours = links.frame.select(pairs.alias("pair")).select("pair.a", "pair.b")
    parent = F.min_by("b", F.xxhash64("b", F.lit(turn))).alias("parent")
    parents = workspace.stash(neighbours.groupBy(F.col("a").alias("_row")).agg(parent)).frame
    merged = links.frame
    for end in LINKS.names:
        merged = merged.join(parents.withColumnRenamed("_row", end), end)
        merged = merged.drop(end).withColumnRenamed("parent", end)
    smaller = workspace.stash(merged.where(F.col("left") != F.col("right")).distinct())
    above = connected(smaller, workspace, turn + 1).withColumnRenamed("_row", "parent")
    group = F.coalesce("_group", "parent").alias("_group")
    return parents.join(above, "parent", "left").select("_row", group)


def _connected_at_once(links: DataFrame, workspace: Workspace) -> DataFrame:
    return workspace.map_groups(links.withColumn("_task", F.lit(0)), 1, _components, GROUPS)


def _components(links: pa.Table) -> Batches:
    found = components(as_numpy(links["left"]), as_numpy(links["right"]))
    yield pa.record_batch(list(found), schema=GROUPS)
