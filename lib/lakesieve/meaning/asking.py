"""Asking a model about rows. Each distinct input is asked once, and the lake keeps the answer."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakesieve.engine import delta_log
from lakesieve.engine.parts import Batches
from lakesieve.kernels.buffers import as_numpy
from lakesieve.kernels.digests import digests
from lakesieve.kernels.jit import Array
from lakesieve.kernels.vectors import as_lists
from lakesieve.lake.tables import ANSWERS
from lakesieve.records.options import Reading
from lakesieve.stages.rows import Rows
from lakesieve.stages.shards import Shards
from lakesieve.stages.workspace import Workspace

ASKED = pa.schema({"_row": pa.int64(), "_id": pa.string(), "part": pa.int64(), "hash": pa.int64()})
NEW = pa.schema([own for own in ANSWERS.schema if own.name != "run_id"])
# Enough to sort by length, and few enough to spread over workers and to show progress.
IN_TASK = 2000
SOURCES = "_source"
Inputs = Callable[[Rows], Sequence[pa.Array]]


@dataclass(frozen=True)
class Question:
    # The model, its revision and all else that its answers depend on.
    tag: str
    # For each part of a row, such as its prompt, what the model is given; null for nothing.
    inputs: Inputs
    # A row of numbers for each input, and perhaps a text.
    answer: Callable[[list[Any]], tuple[Array, list[str] | None]]
    rows_at_once: int = 1 << 20


def fetched(
    shards: Shards, options: Reading, keys: pa.Table, most: int = 1 << 20
) -> Iterator[tuple[pa.RecordBatch, Rows]]:
    """With each row's source as a note."""
    for own, stored in shards.fetch(keys):
        for at in range(0, len(own), most):
            batch = stored[at : at + most]
            notes = {SOURCES: batch[SOURCES]}
            yield own[at : at + most], Rows(batch.select(shards.schema.names), options, notes)


def asked(rows: DataFrame, question: Question, workspace: Workspace) -> DataFrame:
    """`_row`, `part`, `vector` and `text`."""
    reading = partial(fetched, workspace.shards, workspace.options, most=question.rows_at_once)
    hashing = partial(_hashes, reading, question)
    wanted = workspace.stash_groups(*workspace.by_shard(rows.select("_row", "_id")), hashing, ASKED)
    first = F.min(F.struct("_id", "part", "_row")).alias("first")
    distinct = wanted.frame.groupBy("hash").agg(first).select("hash", "first.*")
    known = _known(question, workspace).select("hash", F.lit(True).alias("is_known"))
    missing = workspace.stash(distinct.join(known, "hash", "left").where("is_known IS NULL"))
    if missing.rows:
        workspace.announce(f"asking {question.tag.partition('@')[0]} about {missing.rows:,} inputs")
        count = -(-missing.rows // IN_TASK)
        tasks = missing.frame.withColumn("_task", F.pmod("hash", F.lit(count)))
        answering = partial(_answers, reading, question)
        workspace.answers.new.append(
            workspace.engine.write_groups(
                tasks, count, answering, NEW, workspace.folder(), workspace.workers
            )
        )
    workspace.answers.computed[question.tag] += missing.rows
    found = wanted.frame.select("hash", "_row", "part").join(_known(question, workspace), "hash")
    return workspace.stash(found.select("_row", "part", "vector", "text")).frame


def _known(question: Question, workspace: Workspace) -> DataFrame:
    engine, table = workspace.engine, workspace.answers.table
    frames = [engine.empty(NEW), *map(engine.read, workspace.answers.new)]
    if table and delta_log.exists(table):
        frames.append(engine.read_delta(table, delta_log.load(table).version()).select(*NEW.names))
    every = reduce(DataFrame.union, frames)
    return every.where(F.col("model") == question.tag).select("hash", "vector", "text")


def _hashes(reading: Any, question: Question, keys: pa.Table) -> Batches:
    for own, rows in reading(keys):
        for part, inputs in enumerate(question.inputs(rows)):
            found = [
                own["_row"],
                own["_id"],
                np.full(len(own), part),
                digests(inputs)[:, 0].view(np.int64),
            ]
            yield pa.record_batch(found, schema=ASKED).filter(inputs.is_valid())


def _answers(reading: Any, question: Question, keys: pa.Table) -> Batches:
    """In the order of their hashes, so that a model gets the same batches on any engine."""
    held: list[tuple[int, str, Any]] = []
    for own, rows in reading(keys):
        inputs = [each.to_pylist() for each in question.inputs(rows)]
        chosen = (inputs[part][at] for at, part in enumerate(as_numpy(own["part"])))
        held += zip(own["hash"].to_pylist(), own["_id"].to_pylist(), chosen, strict=True)
        if len(held) >= question.rows_at_once:
            yield _answered(question, held)
            held = []
    yield from [_answered(question, held)] if held else ()


def _answered(question: Question, held: list[tuple[int, str, Any]]) -> pa.RecordBatch:
    hashes, ids, inputs = zip(*sorted(held), strict=True)
    vectors, texts = question.answer([*inputs])
    found = [ids, [question.tag] * len(ids), hashes, as_lists(vectors), texts or pa.nulls(len(ids))]
    return pa.record_batch(dict(zip(NEW.names, found, strict=True)), schema=NEW)
