"""Clusters of rows by topic, learnt from a sample, and where each row lies among them."""

from collections import Counter
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame

from lakesieve.engine.parts import Batches, gathered
from lakesieve.kernels.jit import Array
from lakesieve.kernels.vectors import unit
from lakesieve.meaning.asking import fetched
from lakesieve.meaning.embedding import collected, sampled, topics
from lakesieve.meaning.neighbours import centres_of
from lakesieve.profiles.measuring import SAMPLED_CHARACTERS, terms_of
from lakesieve.records import display
from lakesieve.records.options import Reading
from lakesieve.stages.shards import Shards
from lakesieve.stages.workspace import Workspace

PLACES = pa.schema(
    dict.fromkeys(["_row", "cluster"], pa.int64())
    | dict.fromkeys(["centroid_distance", "cluster_distance"], pa.float64())
)
SAMPLED_ROWS, MOST_CLUSTERS, MAPPED_ROWS = 20_000, 100, 800
TERMS, LEAST_WITH_TERM = 5, 3
# Sums of whole numbers are the same in any order.
STEPS = 1 << 24


@dataclass(frozen=True)
class Topics:
    # `PLACES` for every row.
    places: DataFrame
    mean_cosine: float
    # The sample's `_row`s, vectors and clusters.
    rows: Array
    vectors: Array
    clusters: Array


def clustered(rows: DataFrame, count: int, wanted: int | None, workspace: Workspace) -> Topics:
    """Of `count` rows with `_row`, `_id`, `vector` and `reply`."""
    sample = collected(sampled(rows, SAMPLED_ROWS).select("_row", "_id", "vector", "reply"))
    vectors, own = topics(sample), rows.select("_row", "vector", "reply")
    size = wanted or min(round((count / 2) ** 0.5), MOST_CLUSTERS)
    centres = centres_of(vectors, max(min(size, len(vectors)), 1), 20).astype(np.float64)
    # The largest cluster is the first.
    sizes = np.bincount((vectors @ centres.T).argmax(axis=1), minlength=len(centres))
    centres = centres[np.argsort(-sizes, kind="stable")]
    total = np.asarray(sum(workspace.engine.run_partitions(own, _summed))) / STEPS
    placing = partial(_placed, centres, unit(total[None])[0].astype(np.float64))
    return Topics(
        workspace.stash(workspace.engine.map_batches(own, placing, PLACES)).frame,
        round(float((total @ total - count) / (count * (count - 1))), 4),
        sample["_row"].to_numpy(),
        vectors,
        (vectors @ centres.T).argmax(axis=1),
    )


def _summed(batches: Batches) -> Array | int:
    return sum(
        np.rint(topics(own) * STEPS).astype(np.int64).sum(axis=0) for own in gathered(batches)
    )


def _placed(centres: Array, centroid: Array, batches: Batches) -> Batches:
    for table in gathered(batches):
        vectors = topics(table).astype(np.float64)
        cosines = vectors @ centres.T
        distances = ((1 - own).round(4) + 0.0 for own in (vectors @ centroid, cosines.max(axis=1)))
        found = [table["_row"].to_numpy(), cosines.argmax(axis=1), *distances]
        yield pa.record_batch(found, schema=PLACES)


def telling_terms(own: Topics, workspace: Workspace) -> dict[int, list[str]]:
    """The terms that many of a cluster's rows have, and few others."""
    keys = workspace.frame_of(pa.table({"_row": own.rows, "cluster": own.clusters}))
    counting = partial(_terms, workspace.shards, workspace.options)
    counts = sum(workspace.run_groups(*workspace.by_shard(keys), counting), Counter())
    totals, sizes, scored = Counter[str](), np.bincount(own.clusters), {}
    for (_, term), rows in counts.items():
        totals[term] += rows
    for (cluster, term), rows in counts.items():
        lift = rows / sizes[cluster] / (totals[term] / len(own.rows))
        if rows >= LEAST_WITH_TERM and lift > 1.5:
            scored[cluster, term] = rows * np.log(lift) ** 2
    found: dict[int, list[str]] = {}
    for cluster, term in sorted(scored, key=lambda key: (-scored[key], key)):
        terms = found.setdefault(cluster, [])
        terms += [term] * (len(terms) < TERMS)
    return found


def _terms(shards: Shards, options: Reading, keys: pa.Table) -> Counter[tuple[int, str]]:
    counts = Counter[tuple[int, str]]()
    for own, rows in fetched(shards, options, keys):
        texts = pc.utf8_slice_codeunits(display.said(rows.content, False), 0, SAMPLED_CHARACTERS)
        for cluster, text in zip(own["cluster"].to_pylist(), texts.to_pylist(), strict=True):
            counts.update((cluster, term) for term in terms_of(text))
    return counts


def mapped(own: Topics) -> list[tuple[float, float, int]]:
    """Some of the sample on its first two principal axes, each with its cluster's number."""
    step = len(own.vectors) // MAPPED_ROWS + 1
    centred = own.vectors[::step] - own.vectors.mean(axis=0)
    axes = np.linalg.svd(centred.astype(np.float64), full_matrices=False)[2][:2]
    points = np.pad(centred @ axes.T, ((0, 0), (0, 2 - len(axes)))).round(3) + 0.0
    return [*zip(*points.T.tolist(), (own.clusters[::step] + 1).tolist(), strict=True)]
