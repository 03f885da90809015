"""Exact comparison of the candidates in each group. This is the only step that fetches text."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakesieve.engine.base import Stash
from lakesieve.engine.parts import Batches
from lakesieve.kernels.buffers import as_numpy, blob_words, blobs, frozen, offsets_of
from lakesieve.kernels.fingerprints import combined
from lakesieve.kernels.jit import Array
from lakesieve.kernels.matches import GAVE_UP, Matches, Rules, first_matches
from lakesieve.kernels.set_index import Sets
from lakesieve.matching.features import FACTS, Features
from lakesieve.matching.pieces import CUT_REASON
from lakesieve.matching.ranking import RANKED_BY, RANKING
from lakesieve.records.columns import conformed
from lakesieve.records.options import Reading
from lakesieve.stages.kinds import MATCHES
from lakesieve.stages.rows import Rows
from lakesieve.stages.shards import Shards
from lakesieve.stages.workspace import Workspace

CAP_REASON = "comparison_cap"
TOKENS_IN_TASK = 16_000_000
SHINGLED = pa.schema(
    {
        **dict.fromkeys(["_task", "_group", "_row", "_place", "leeway"], pa.int64()),
        **dict.fromkeys(["_cut", "_guest", "_published"], pa.bool_()),
        **dict.fromkeys(["shingles", "counts", "facts"], pa.binary()),
        "_merit": pa.float64(),
        "_id": pa.string(),
    }
)


def verified(
    rows: DataFrame, groups: DataFrame, threshold: float, workspace: Workspace
) -> DataFrame:
    """Findings for the near duplicates among the groups, and for similar rows that must stay."""
    return compared(rows, groups, partial(_settle, threshold), MATCHES, workspace).frame


def compared(
    rows: DataFrame,
    groups: DataFrame,
    kernel: Callable[[pa.Table], Batches],
    schema: pa.Schema,
    workspace: Workspace,
) -> Stash:
    """The kernel gets whole groups, as `SHINGLED`."""
    tasks = workspace.tokens // TOKENS_IN_TASK + 1
    members = groups.join(rows.select("_row", *RANKED_BY), "_row")
    assigned = members.withColumn("owner", F.pmod(F.xxhash64("_group"), F.lit(tasks)))
    shingle = partial(_shingle, workspace.shards, workspace.options)
    shingled = workspace.regrouped(*workspace.by_shard(assigned), shingle, SHINGLED)
    return workspace.stash_groups(shingled, tasks, kernel, schema)


def ranked_sets(table: pa.Table) -> tuple[Sets, Array]:
    """The rows' shingles, and the rows by group and then best first."""
    sets = Sets(blob_words(table["shingles"]), offsets_of(blob_words(table["counts"])))
    ranked = as_numpy(pc.sort_indices(table, [("_group", "ascending"), *RANKING]))
    return sets, frozen(ranked.astype(np.int64))


def _shingle(shards: Shards, options: Reading, members: pa.Table) -> Batches:
    for keys, text in shards.fetch_gathered(members):
        # Text is smaller than its shingles, so it is put in order first.
        order = pc.sort_indices(keys["owner"])
        keys, features = keys.take(order), Features(Rows(text.take(order), options))
        hashes, counts = features.shingles
        each = np.arange(keys.num_rows + 1)
        made = {
            "shingles": blobs(hashes, offsets_of(counts.sum(axis=1))),
            "counts": blobs(counts, each),
            "facts": blobs(features.facts, each),
            "leeway": features.leeway(),
            "_task": keys["owner"],
        }
        named = {name: made[name] if name in made else keys[name] for name in SHINGLED.names}
        yield pa.record_batch(named, schema=SHINGLED)


def _settle(threshold: float, table: pa.Table) -> Batches:
    facts = blob_words(table["facts"]).reshape(-1, len(FACTS))
    same, alike = _matches(table, combined(facts), threshold)
    own = ~as_numpy(table["_guest"])
    dropped = np.flatnonzero(own & (same.rows >= 0))
    yield _findings(table, dropped, "near_duplicate", "drop", same)

    marked = np.flatnonzero(
        own & (alike.rows >= 0) & (facts != facts[alike.rows.clip(0)]).any(axis=1)
    )
    differences = facts[marked] != facts[alike.rows[marked]]
    names = [[FACTS[at] for at in np.flatnonzero(row)] for row in differences]
    reasons = [f"different_{differing[0]}" for differing in names]
    details = [f"similar, but differs in: {', '.join(n).replace('_', ' ')}" for n in names]
    yield _findings(table, marked, reasons, "review", alike, details)

    yield _findings(table, np.flatnonzero(own & (same.rows == GAVE_UP)), CAP_REASON)
    cut = own & (same.rows < 0) & as_numpy(table["_cut"])
    yield _findings(table, np.flatnonzero(cut), CUT_REASON)


def _matches(table: pa.Table, variant: Array, threshold: float) -> tuple[Matches, Matches]:
    """Duplicates, which agree in every fact; then, among the rest, rows that are only similar."""
    (sets, ranked), group = ranked_sets(table), as_numpy(table["_group"])
    rules = Rules(threshold, False, as_numpy(table["_published"]), as_numpy(table["leeway"]))
    order = ranked[np.lexsort((variant[ranked], group[ranked]))]
    same = first_matches(sets, frozen(order), group_starts(order, group, variant), rules)

    varied = group[order[1:]][_changes(variant[order]) & ~_changes(group[order])]
    order = ranked[((same.rows < 0) & np.isin(group, varied))[ranked]]
    keeping = rules._replace(keep_matched=True)
    return same, first_matches(sets, frozen(order), group_starts(order, group), keeping)


def _changes(values: Array) -> Array:
    changed: Array = values[1:] != values[:-1]
    return changed


def group_starts(order: Array, *keys: Array) -> Array:
    breaks = np.logical_or.reduce([_changes(key[order]) for key in keys])
    return frozen(np.concatenate([[0], np.flatnonzero(breaks) + 1, [len(order)]]))


def _findings(
    table: pa.Table,
    rows: Array,
    reason: str | list[str],
    action: str | None = None,
    related: Matches | None = None,
    details: list[str] | None = None,
) -> pa.RecordBatch:
    found: dict[str, Any] = {
        name: table[name].take(rows).combine_chunks() for name in ("_row", "_id")
    }
    found["reason"] = pa.repeat(reason, len(rows)) if isinstance(reason, str) else pa.array(reason)
    found["action"] = pa.repeat(action, len(rows))
    if related:
        found["score"] = pa.array(related.scores[rows])
        for name in ("_row", "_id"):
            found[f"related{name}"] = table[name].take(related.rows[rows]).combine_chunks()
    if details:
        found["detail"] = pa.array(details)
    return conformed(found, len(rows), MATCHES)
