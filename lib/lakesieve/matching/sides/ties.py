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
from lakesieve.matching.verify import compared, group_starts, ranked_sets
from lakesieve.stages.workspace import Workspace

# A row whose tie is null was not compared with every candidate.
TIES = pa.schema({"_row": pa.int64(), "tie": pa.int64()})
# Prompts are similar by what is no template: text that a fifth of the rows share, within these
# bounds. Fewer could be variants of one question.
TEMPLATE_PROMPTS, OWN_SIMILARITY = (10, 100), 0.5


def as_ties(hashes: Array) -> Array:
    tie: Array = (hashes.view(np.uint64) | np.uint64(1 << 63)).view(np.int64)
    return tie


def ties(
    rows: DataFrame, threshold: float, prompts: bool, limit: int, workspace: Workspace
) -> DataFrame:
    """The `_ties` that rows share, and one more for each cluster of near copies."""
    own = rows.select("_row", F.explode("_ties").alias("tie"))
    found = workspace.sharing(own, "tie").select(*TIES.names)
    workspace.announce("finding similar rows")
    bands = banding(threshold).bands
    groups = candidate_groups(rows, bands, workspace)
    if groups.rows:
        workspace.announce("comparing similar rows")
        pieces = bounded(groups.frame, rows, bands, limit, workspace)
        many = int(np.clip((workspace.rows + workspace.held_rows) // 5, *TEMPLATE_PROMPTS))
        kernel = partial(_cluster_ties, threshold, many if prompts else None)
        found = found.union(compared(rows, pieces, kernel, TIES, workspace).frame)
    return workspace.stash(found).frame


def _cluster_ties(threshold: float, many: int | None, table: pa.Table) -> Batches:
    (sets, order), groups = ranked_sets(table), as_numpy(table["_group"])
    rows, starts = as_numpy(table["_row"]), group_starts(order, groups)
    found = [clusters(sets, order, starts, threshold, as_numpy(table["leeway"]))]
    if many and np.diff(sets.bounds).reshape(-1, PARTS)[:, PROMPT + 1 :].any():
        own, unlimited = _own_prompts(sets, groups, many), frozen(np.full(len(rows), UNLIMITED))
        found.append(clusters(own, order, starts, min(threshold, OWN_SIMILARITY), unlimited))
    missed = as_numpy(table["_cut"])
    for kind, (leaders, gave_up) in enumerate(found):
        tied, missed = np.bincount(leaders)[leaders] > 1, missed | gave_up
        yield pa.record_batch([rows[tied], ~(2 * rows[leaders[tied]] + kind)], schema=TIES)
    yield pa.record_batch([rows[missed], pa.nulls(missed.sum(), pa.int64())], schema=TIES)


def _own_prompts(sets: Sets, groups: Array, many: int) -> Sets:
    """Each row's prompt without its template. One that is all template is like no other."""
    each, sizes = np.arange(len(groups)), np.diff(sets.bounds)
    asked = sets.members[np.repeat(np.arange(len(sizes)) % PARTS == PROMPT, sizes)]
    sizes = sizes[PROMPT::PARTS]
    owners = np.repeat(each, sizes)
    in_group = frozen(mixed(asked + groups[owners].view(np.uint64)))
    # A prompt that has many answers counts once.
    wholes = np.zeros(len(each), np.uint64)
    np.add.at(wholes, owners, in_group)
    _, firsts, twins = np.unique(wholes, return_index=True, return_inverse=True)
    is_own = _sharers(in_group, offsets_of(sizes), firsts[twins]) < many
    counts = np.zeros((len(each), PARTS), np.int64)
    counts[:, PROMPT] = np.bincount(owners[is_own], minlength=len(each))
    bare = counts[:, PROMPT] == 0
    places = offsets_of(counts[:, PROMPT])[:-1][bare]
    members = np.insert(asked[is_own], places, mixed(each[bare].astype(np.uint64)))
    counts[bare, PROMPT] = 1
    return Sets(frozen(members), offsets_of(counts.ravel()))


def _sharers(values: Array, offsets: Array, twins: Array) -> Array:
    """How many rows hold each value, where a row and its twins are one."""
    order = np.argsort(np.repeat(twins, np.diff(offsets)), kind="stable")
    merged = offsets_of(np.bincount(twins, np.diff(offsets)).astype(np.int64))
    counts = np.empty(len(values), np.int32)
    counts[order] = holders(frozen(values[order]), merged)
    return counts
