"""Among rows that links connect: the clusters that say the same, and the answers that conflict."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakesieve.engine.base import Stash
from lakesieve.engine.parts import Batches
from lakesieve.kernels.buffers import as_numpy
from lakesieve.kernels.jit import Array
from lakesieve.kernels.vectors import as_matrix
from lakesieve.matching.candidates import connected
from lakesieve.meaning import neighbours
from lakesieve.meaning.embedding import embedder
from lakesieve.stages.kinds import MATCHES
from lakesieve.stages.workspace import Workspace

DUPLICATE, CONFLICT, CAPPED = "semantic_duplicate", "conflicting_answer", "not_fully_compared"
# Hashes, zero for none: of the prompt's numbers, of a chat's result, and of the label.
# `_setting` is the system prompt, tools and pictures, and whether the prompt is Chinese.
FACTS = pa.schema(
    dict.fromkeys(["_numbers", "_result", "_labelled", "_setting"], pa.int64())
    | {"_is_brief": pa.bool_()}
)
# Answers agree from the first cosine, and conflict below the second, or for brief ones the first.
AGREEING, CONFLICTING = 0.8, 0.4
MOST_IN_GROUP, ROWS_IN_TASK = 3000, 20_000


def paraphrases(rows: DataFrame, threshold: float, action: str, workspace: Workspace) -> DataFrame:
    """As `MATCHES`."""
    vectors = embedder(workspace).vectors(rows, workspace)
    keys = rows.select("_row", "_id", "_place", "_published", *FACTS.names)
    own, count = keys.join(vectors, "_row"), vectors.count()
    if count < 2:
        return workspace.engine.empty(MATCHES)
    workspace.announce("finding rows of the same meaning")
    found = neighbours.links(own, count, threshold, workspace)
    is_crowded = F.col("right") == neighbours.CROWDED
    crowded = found.frame.where(is_crowded).select(F.col("left").alias("_row"))
    groups = workspace.stash(
        connected(Stash(found.frame.where(~is_crowded), found.rows), workspace)
    )
    tasks = groups.rows // ROWS_IN_TASK + 1
    members = groups.frame.join(keys, "_row").join(vectors, "_row")
    members = members.withColumn("_task", F.pmod(F.xxhash64("_group"), F.lit(tasks)))
    judged = workspace.stash_groups(members, tasks, _Judge(threshold, action).findings, MATCHES)
    capped = crowded.join(keys, "_row").select("_row", "_id", F.lit(CAPPED).alias("reason"))
    return judged.frame.unionByName(capped, allowMissingColumns=True)


@dataclass(frozen=True)
class _Judge:
    threshold: float
    action: str

    def findings(self, table: pa.Table) -> Batches:
        order = [
            ("_group", "ascending"),
            ("_published", "descending"),
            ("_place", "ascending"),
            ("_id", "ascending"),
        ]
        table = table.sort_by(order)
        own = {name: as_numpy(table[name]) for name in ("_row", "_id", "_published", *FACTS.names)}
        own["vector"] = as_matrix(table["vector"])
        own["reply"] = as_matrix(table["reply"], 1)
        found: list[tuple[Any, ...]] = []
        starts = np.flatnonzero(np.diff(as_numpy(table["_group"]))) + 1
        for start, end in pairwise([0, *starts.tolist(), len(table)]):
            for first in range(start, end, MOST_IN_GROUP):
                group = {
                    name: v[first : min(first + MOST_IN_GROUP, end)] for name, v in own.items()
                }
                found += self._of_group(group)
            if end - start > MOST_IN_GROUP:
                found += [
                    (own["_row"][n], own["_id"][n], CAPPED, *[None] * 5) for n in range(start, end)
                ]
        if found:
            yield pa.record_batch([*zip(*found, strict=True)], schema=MATCHES)

    def _of_group(self, own: dict[str, Array]) -> Iterator[tuple[Any, ...]]:
        cosines, same, conflicts = self._relations(own)
        rows, ids, is_new = own["_row"], own["_id"], ~own["_published"]
        is_kept = np.ones(len(rows), bool)
        for keeper, members, mean in self._clusters(cosines, same, is_new):
            is_kept[members] = False
            detail = f"It is one of {len(members) + 1:,} rows with a mean cosine of {mean:.3f}."
            for at in members.tolist():
                related = cosines[at, keeper], rows[keeper], ids[keeper]
                yield rows[at], ids[at], DUPLICATE, self.action, *related, detail
        rivals = np.tril(conflicts, -1) & is_kept
        for at in np.flatnonzero(rivals.any(axis=1) & is_kept & is_new).tolist():
            other = (cosines[at] * rivals[at]).argmax()
            related = cosines[at, other], rows[other], ids[other]
            yield (
                rows[at],
                ids[at],
                CONFLICT,
                "review",
                *related,
                "A similar row has another answer or label.",
            )

    def _relations(self, own: dict[str, Array]) -> tuple[Array, Array, Array]:
        """Questions with other numbers are other questions, however alike they sound."""

        def cosines_of(name: str) -> Array:
            vectors = own[name].astype(np.float64)
            return (vectors @ vectors.T).round(4)

        def differ(name: str) -> Array:
            values = own[name]
            return (values[:, None] != values) & (values[:, None] != 0) & (values != 0)  # type: ignore[no-any-return]

        is_chat: Any
        cosines, replies, is_chat = (
            cosines_of("vector"),
            cosines_of("reply"),
            own["reply"].any(axis=1),
        )
        are_chats, are_alike = is_chat[:, None] & is_chat, is_chat[:, None] == is_chat
        asks_same = (cosines >= self.threshold) & are_alike & ~differ("_numbers")
        asks_same &= own["_setting"][:, None] == own["_setting"]
        is_other = differ("_result") | differ("_labelled")
        are_brief = own["_is_brief"][:, None] & own["_is_brief"]
        agree = ~are_chats | (replies >= AGREEING)
        conflict = are_chats & (replies < np.where(are_brief, AGREEING, CONFLICTING))
        return cosines, asks_same & agree & ~is_other, asks_same & (conflict | is_other)

    def _clusters(
        self, cosines: Array, same: Array, is_new: Array
    ) -> Iterator[tuple[int, Array, float]]:
        """Each one's keeper, its other rows, and its mean cosine. Every row is like the keeper
        itself, and a published row always keeps."""
        is_free = np.ones(len(cosines), bool)
        for seed in np.lexsort((-(cosines * same).sum(axis=1), is_new)).tolist():
            others = np.flatnonzero(same[seed] & is_free & is_new)
            if not is_free[seed] or not len(others := others[others != seed]):
                continue
            members = np.append(seed, others[np.argsort(-cosines[seed, others], kind="stable")])
            inner, sizes = cosines[np.ix_(members, members)], np.arange(1, len(members))
            means = np.cumsum(np.tril(inner, -1).sum(axis=1))[1:] / (sizes * (sizes + 1) / 2)
            size = np.flatnonzero(means >= self.threshold - 1e-9)[-1] + 2
            members, inner = members[:size], inner[:size, :size]
            may_keep = same[np.ix_(members, members)].all(axis=1) & (
                is_new[seed] | (members == seed)
            )
            keeper = members[np.lexsort((members, -inner.sum(axis=1).round(4), ~may_keep))[0]]
            is_free[members] = False
            yield keeper, members[members != keeper], means[size - 2]
