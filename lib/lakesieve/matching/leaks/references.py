"""Turning a reference into blocks of the index, and a table of its items."""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakesieve.engine import parts
from lakesieve.errors import InputError
from lakesieve.kernels.buffers import as_numpy
from lakesieve.kernels.patterns import matching
from lakesieve.matching.leaks.blocks import block_of, item_keys
from lakesieve.matching.leaks.index import StoredBlock
from lakesieve.matching.leaks.texts import Texts
from lakesieve.records import columns, groups, times
from lakesieve.records.options import Reading
from lakesieve.stages.kinds import SideTable, TableStage
from lakesieve.stages.rows import Rows
from lakesieve.stages.shards import Shards
from lakesieve.storage.places import Place

BLOCK_TOKENS = 8_000_000
ITEMS = pa.schema(
    {
        **dict.fromkeys(["reference", "_item", "_place"], pa.int64()),
        **dict.fromkeys(["_id", "_source", "question"], pa.string()),
        "_groups": pa.list_(pa.string()),
    }
)


@dataclass(frozen=True)
class ItemKeys(TableStage):
    reference: int
    with_times: bool

    columns: ClassVar[pa.Schema] = pa.schema(
        dict.fromkeys(["_item", "_nearby", "_tokens", "_time"], pa.int64())
    )

    def describe(self, rows: Rows) -> dict[str, Any]:
        texts = Texts.of(rows)
        if matching(texts.texts, r'^\[\{"[^"]+":.*\},\{"', texts.is_question).any():
            raise InputError("a question is a list of records: save one item on each line")
        shingles, starts, ends, _ = texts.haystack
        asks, least = ends > starts[:-1], np.zeros(len(rows), np.uint64)
        if asks.any():
            bounds = np.column_stack([starts[:-1], ends])[asks].ravel()
            least[asks] = np.minimum.reduceat(np.append(shingles, shingles[:1]), bounds)[::2]
        found = {
            "_item": pa.array(item_keys(texts, self.reference), mask=~asks),
            "_nearby": least.view(np.int64),
            "_tokens": texts.total(texts.sizes).astype(np.int64),
        }
        return found | (
            {"_time": times.of_rows(rows.batch, rows.options)} if self.with_times else {}
        )


@dataclass(frozen=True)
class Indexed:
    blocks: list[StoredBlock]
    # The files of its `ITEMS`.
    files: list[str]
    earliest: int | None
    # Which of the group columns it has.
    groups: list[str]


def indexed(table: SideTable, number: int, folder: Place) -> Indexed:
    """What items share is counted within a block, so similar items go to the same one."""
    workspace, items = table.workspace, table.rows.where(F.col("_item").isNotNull())
    ((tokens, earliest),) = items.agg(F.sum("_tokens"), F.min("_time")).collect()
    if not tokens:
        raise InputError("it has no text, so nothing could be found")
    blocks = tokens // BLOCK_TOKENS + 1
    placed = _in_blocks(items, blocks) if blocks > 1 else items.withColumn("_task", F.lit(0))
    build = partial(_build, workspace.shards, workspace.options, number, blocks, folder)
    keys = placed.select("_task", "_row", "_id", "_item", "_place")
    _, stored, files = zip(*sorted(workspace.run_groups(keys, blocks, build)), strict=True)
    held = [name for name in workspace.options.group if columns.find(workspace.shards.schema, name)]
    return Indexed(list(stored), [name for names in files for name in names], earliest, held)


def _in_blocks(items: DataFrame, blocks: int) -> DataFrame:
    """A template can give most items the same least shingle, so a crowd is spread out."""
    pieces = (F.floor(4 * F.sum("_tokens") / BLOCK_TOKENS) + 1).alias("pieces")
    crowds = items.groupBy("_nearby").agg(pieces).join(items, "_nearby")
    piece = F.xxhash64("_nearby", F.pmod("_item", F.col("pieces")))
    return crowds.withColumn("_task", F.pmod(piece, F.lit(blocks)))


def _build(
    shards: Shards, options: Reading, number: int, blocks: int, folder: Place, keys: pa.Table
) -> tuple[int, StoredBlock, list[str]]:
    fetched = zip(*shards.fetch(keys), strict=True)
    own, stored = (pa.concat_batches(batches) for batches in fetched)
    batch = stored.select(range(len(shards.schema)))
    # Of items with the same key, the first is indexed.
    ranked = as_numpy(pc.sort_indices(own, [("_place", "ascending"), ("_id", "ascending")]))
    distinct, firsts, twins = np.unique(
        as_numpy(own["_item"])[ranked], return_index=True, return_inverse=True
    )
    texts = Texts.of(Rows(batch.take(ranked[firsts]), options))
    questions = texts.segments(texts.is_question)
    openings = pa.array(texts.openings(questions.texts[questions.starts[:-1]]))
    items = {
        "reference": pa.repeat(number, len(own)),
        **{name: own[name] for name in ("_item", "_place", "_id")},
        "_source": stored["_source"],
        "question": openings.take(twins[np.argsort(ranked)]),
        "_groups": groups.of_rows(batch, options),
    }
    files = parts.write_parts(folder, ITEMS, False, iter([pa.record_batch(items)]))
    block = StoredBlock.of(block_of(texts, distinct, blocks), folder.parent)
    return keys["_task"][0].as_py(), block, files
