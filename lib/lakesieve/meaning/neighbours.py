"""Links between rows whose vectors are close, by a search within partitions."""

from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from lakesieve.engine.base import Stash
from lakesieve.engine.parts import Batches, gathered
from lakesieve.kernels.buffers import as_numpy, blobs, byte_spans
from lakesieve.kernels.digests import digests
from lakesieve.kernels.jit import Array
from lakesieve.kernels.vectors import as_matrix, coarse, unit
from lakesieve.matching.candidates import LINKS
from lakesieve.meaning.embedding import collected, sampled
from lakesieve.stages.workspace import Workspace

PLACED = pa.schema(
    dict.fromkeys(["_task", "part", "_row", "draw"], pa.int64())
    | {"is_home": pa.bool_(), "coarse": pa.binary()}
)
# A row lives in its nearest partition, and looks for so many neighbours in so many.
PROBES, NEIGHBOURS = 6, 8
SEARCHED_WHOLE, ROWS_IN_PART, MOST_PARTS, MOST_HOMES = 10_000, 500, 8192, 50_000
ROWS_IN_TASK, ROWS_FOR_CENTRE, MOST_SAMPLED = 100_000, 40, 100_000
# What coarse vectors may be off by.
MARGIN = 0.005
# The length of a centre, which keeps its products with coarse vectors exact.
CENTRE_LENGTH = 1024
# In place of a neighbour, for a row that was not compared with all of its partition.
CROWDED = -1


def centres_of(vectors: Array, count: int, rounds: int) -> Array:
    """By spherical k-means."""
    import faiss

    means = faiss.Kmeans(
        vectors.shape[1], count, niter=rounds, spherical=True, seed=1, min_points_per_centroid=1
    )
    means.train(vectors)
    return unit(np.asarray(means.centroids))


def nearest(vectors: Array, among: Array, count: int) -> tuple[Array, Array]:
    """Cosines and places, the best first. Tasks run side by side, so each takes one core."""
    import faiss

    faiss.omp_set_num_threads(1)
    return faiss.knn(vectors, among, min(count, len(among)), faiss.METRIC_INNER_PRODUCT)


def links(rows: DataFrame, count: int, threshold: float, workspace: Workspace) -> Stash:
    """Of `count` rows with `_row`, `_id` and `vector`."""
    centres, probes = None, 1
    if count > SEARCHED_WHOLE:
        parts = min(count // ROWS_IN_PART, MOST_PARTS)
        sample = collected(
            sampled(rows.select("_id", "vector"), min(ROWS_FOR_CENTRE * parts, MOST_SAMPLED))
        )
        centres, probes = (
            np.rint(centres_of(as_matrix(sample["vector"]), parts, 6) * CENTRE_LENGTH),
            PROBES,
        )
    tasks = count * probes // ROWS_IN_TASK + 1
    placing = partial(_placed, centres, tasks)
    placed = workspace.keyed(rows.select("_row", "_id", "vector"), placing, PLACED)
    return workspace.stash_groups(placed, tasks, partial(_linked, threshold - MARGIN), LINKS)


def _placed(centres: Array | None, tasks: int, batches: Batches) -> Batches:
    for table in gathered(batches, 32 << 20):
        own, parts = coarse(as_matrix(table["vector"])), np.zeros((len(table), 1), np.int64)
        if centres is not None:
            parts = nearest(own.astype(np.float32), centres, PROBES)[1]
        order = np.argsort(parts.ravel() % tasks, kind="stable")
        rows, probes = np.divmod(order, parts.shape[1])
        part, draws = (
            parts.ravel()[order],
            digests(table["_id"].combine_chunks())[:, 0].view(np.int64),
        )
        packed = blobs(own[rows], np.arange(len(rows) + 1))
        found = [
            part % tasks,
            part,
            as_numpy(table["_row"])[rows],
            draws[rows],
            probes == 0,
            packed,
        ]
        yield pa.record_batch(found, schema=PLACED)


def _linked(least: float, table: pa.Table) -> Batches:
    (batch,) = table.combine_chunks().to_batches()
    data, bounds = byte_spans(batch["coarse"])
    vectors = data[bounds[0] : bounds[-1]].view(np.int8).reshape(len(batch), -1)
    parts, rows, is_home = (as_numpy(batch[name]) for name in ("part", "_row", "is_home"))
    order = np.lexsort((as_numpy(batch["draw"]), parts))
    for start, end in pairwise([0, *np.flatnonzero(np.diff(parts[order])) + 1, len(order)]):
        pieces = np.array_split(own := order[start:end], is_home[own].sum() // MOST_HOMES + 1)
        for piece in (piece for piece in pieces if is_home[piece].any()):
            seeking, homes = unit(vectors[piece].astype(np.float32)), is_home[piece]
            cosines, places = nearest(seeking, seeking[homes], NEIGHBOURS)
            left = np.broadcast_to(rows[piece, None], places.shape)
            right = rows[piece][homes][places]
            is_link = (cosines >= least) & (left != right)
            yield pa.record_batch([left[is_link], right[is_link]], schema=LINKS)
        if len(pieces) > 1:
            crowd = rows[own[is_home[own]]]
            yield pa.record_batch([crowd, np.full(len(crowd), CROWDED)], schema=LINKS)
