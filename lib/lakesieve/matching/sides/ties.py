"""What holds rows together. A tie is a negative number that each of its rows has."""

from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakesieve.engine.parts import Batches
from lakesieve.kernels.buffers import as_numpy, frozen, offsets_of
from lakesieve.kernels.clusters import clusters
from lakesieve.kernels.jit import Array, mixed
from lakesieve.kernels.set_index import Sets
from lakesieve.kernels.sets import holders
from lakesieve.kernels.shingles import PARTS, PROMPT
from lakesieve.kernels.sketches import banding
from lakesieve.matching.candidates import candidate_groups
from lakesieve.matching.features import UNLIMITED
from lakesieve.matching.pieces import bounded
from lakesieve.matching.ranking import sharing
from lakesieve.matching.verify import compared, group_starts, ranked_sets
from lakesieve.stages.workspace import Workspace

# A row whose tie is null was not compared with every candidate.
TIES = pa.schema({"_row": pa.int64(), "tie": pa.int64()})
# Prompts are similar by the shingles that fewer rows than this share, the rest being a template.
TEMPLATE_ROWS, OWN_SIMILARITY = 10, 0.5


def as_ties(hashes: Array) -> Array:
    tie: Array = (hashes.view(np.uint64) | np.uint64(1 << 63)).view(np.int64)
    return tie


def ties(
    rows: DataFrame, threshold: float, prompts: bool, limit: int, workspace: Workspace
) -> DataFrame:
    """The `_ties` that rows share, and one more for each cluster of near copies."""
    own = rows.select("_row", F.explode("_ties").alias("tie"))
    found = sharing(own, "tie").select(*TIES.names)
    workspace.announce("finding similar rows")
    bands = banding(threshold).bands
    groups = candidate_groups(rows, bands, workspace)
    if groups.rows:
        workspace.announce("comparing similar rows")
        pieces = bounded(groups.frame, rows, bands, limit, workspace)
        kernel = partial(_cluster_ties, threshold, prompts)
        found = found.union(compared(rows, pieces, kernel, TIES, workspace).frame)
    return workspace.stash(found).frame


def _cluster_ties(threshold: float, prompts: bool, table: pa.Table) -> Batches:
    (sets, order), groups = ranked_sets(table), as_numpy(table["_group"])
    rows, starts = as_numpy(table["_row"]), group_starts(order, groups)
    found = [clusters(sets, order, starts, threshold, as_numpy(table["leeway"]))]
    if prompts and np.diff(sets.bounds).reshape(-1, PARTS)[:, PROMPT + 1 :].any():
        own, unlimited = _own_prompts(sets, groups), frozen(np.full(len(rows), UNLIMITED))
        found.append(clusters(own, order, starts, min(threshold, OWN_SIMILARITY), unlimited))
    missed = as_numpy(table["_cut"])
    for kind, (leaders, gave_up) in enumerate(found):
        tied, missed = np.bincount(leaders)[leaders] > 1, missed | gave_up
        yield pa.record_batch([rows[tied], ~(2 * rows[leaders[tied]] + kind)], schema=TIES)
    yield pa.record_batch([rows[missed], pa.nulls(missed.sum(), pa.int64())], schema=TIES)


def _own_prompts(sets: Sets, groups: Array) -> Sets:
    """Each row's prompt without its template. One that is all template is like no other."""
    each, sizes = np.arange(len(groups)), np.diff(sets.bounds)
    asked = sets.members[np.repeat(np.arange(len(sizes)) % PARTS == PROMPT, sizes)]
    sizes = sizes[PROMPT::PARTS]
    owners = np.repeat(each, sizes)
    in_group = frozen(mixed(asked + groups[owners].view(np.uint64)))
    is_own = holders(in_group, offsets_of(sizes)) < TEMPLATE_ROWS
    counts = np.zeros((len(each), PARTS), np.int64)
    counts[:, PROMPT] = np.bincount(owners[is_own], minlength=len(each))
    bare = counts[:, PROMPT] == 0
    places = offsets_of(counts[:, PROMPT])[:-1][bare]
    members = np.insert(asked[is_own], places, mixed(each[bare].astype(np.uint64)))
    counts[bare, PROMPT] = 1
    return Sets(frozen(members), offsets_of(counts.ravel()))
