"""Rows as vectors: a document's or a prompt's `vector`, and the `reply` of a chat's answers."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakesieve.engine.parts import Batches
from lakesieve.errors import InputError
from lakesieve.kernels.jit import Array
from lakesieve.kernels.shingles import ANSWER, EARLIER_ANSWERS, PROMPT
from lakesieve.kernels.vectors import VECTOR, as_lists, as_matrix, unit
from lakesieve.meaning.asking import Inputs, Question, asked, fetched
from lakesieve.models import encoder
from lakesieve.models.neural import Model
from lakesieve.records import columns, display, json_text
from lakesieve.records.options import Reading
from lakesieve.records.problems import UnreadableError
from lakesieve.stages.rows import Rows
from lakesieve.stages.shards import Shards
from lakesieve.stages.workspace import Workspace

CHECK, LACKING = "embeddings", "rows_without_vector"
VECTORS = pa.schema({"_row": pa.int64(), "vector": VECTOR, "reply": VECTOR})
LOTS = 1 << 40


def spoken(rows: Rows, *parts: int) -> pa.Array:
    """Null for a row that says nothing there."""
    text = pc.utf8_trim_whitespace(display.joined(rows.content, np.isin(rows.content.parts, parts)))
    return pc.if_else(pc.equal(text, ""), None, text)


def _prompts_and_replies(rows: Rows) -> list[pa.Array]:
    return [spoken(rows, PROMPT), spoken(rows, EARLIER_ANSWERS, ANSWER)]


def encoded(model: Model, texts: list[str]) -> tuple[Array, None]:
    return encoder.encoded(model, texts), None


@dataclass(frozen=True)
class Embedder:
    """It has a model, or the name of the user's own column."""

    model: Model | None
    column: str | None

    @property
    def tag(self) -> str:
        return f"{self.model.name}@{self.model.revision} embedding" if self.model else ""

    def vectors(
        self, rows: DataFrame, workspace: Workspace, inputs: Inputs = _prompts_and_replies
    ) -> DataFrame:
        """`VECTORS`. A row with no text has none."""
        if not self.model:
            return self._given(rows, workspace)
        found = asked(rows, Question(self.tag, inputs, partial(encoded, self.model)), workspace)
        replies = found.where("part = 1").select("_row", F.col("vector").alias("reply"))
        own = found.where("part = 0").select("_row", "vector")
        return workspace.stash(workspace.engine.attach(own, replies).select(*VECTORS.names)).frame

    def _given(self, rows: DataFrame, workspace: Workspace) -> DataFrame:
        assert self.column
        columns.require(workspace.shards.schema, [self.column])
        reading = partial(_from_column, workspace.shards, workspace.options, self.column)
        own = workspace.stash_groups(
            *workspace.by_shard(rows.select("_row")), reading, VECTORS
        ).frame
        count, usable = rows.count(), own.count()
        if count and not usable:
            raise InputError(f"column {self.column!r} holds no vector that is finite and not zero")
        counted = workspace.answers.computed
        counted[LACKING] = max(counted[LACKING], count - usable)
        if len(sizes := sorted(own.select(F.size("vector")).distinct().take(2))) > 1:
            raise _uneven(
                self.column, f", with the lake's too; there are {sizes[0][0]} and {sizes[1][0]}"
            )
        return own


def embedder(workspace: Workspace) -> Embedder:
    found: Embedder = workspace.facts[CHECK].embedder
    return found


def _uneven(name: str, more: str = "") -> InputError:
    return InputError(f"column {name!r} must hold lists of numbers, all of one length{more}")


def _listed(text: str | None) -> object:
    return json_text.loads(text) if text and text.strip() else None


def _from_column(shards: Shards, options: Reading, name: str, keys: pa.Table) -> Batches:
    for own, rows in fetched(shards, options, keys):
        column = rows.batch[columns.find(rows.batch.schema, name)]
        try:
            if column.type == pa.string():
                column = pa.array([*map(_listed, column.to_pylist())], VECTOR)
            lists = column.cast(VECTOR, safe=False)
            if (
                len(pc.list_value_length(lists).drop_null().unique()) > 1
                or lists.flatten().null_count
            ):
                raise _uneven(name)
        except (pa.ArrowException, TypeError, UnreadableError):
            raise _uneven(name) from None
        matrix = as_matrix(lists)
        is_usable = np.isfinite(matrix).all(axis=1) & matrix.any(axis=1)
        found = [own["_row"].filter(is_usable), as_lists(unit(matrix[is_usable]))]
        yield pa.record_batch([*found, pa.nulls(len(found[0]), VECTOR)], schema=VECTORS)


def topics(table: pa.Table | pa.RecordBatch) -> Array:
    """One vector for each row, to which a chat's prompt and answer add alike."""
    vectors = as_matrix(table["vector"])
    return unit(vectors + as_matrix(table["reply"], vectors.shape[1]))


def as_topics(vectors: DataFrame, workspace: Workspace) -> DataFrame:
    def merged(batches: Batches) -> Batches:
        for own in filter(len, batches):
            yield pa.record_batch({"_row": own["_row"], "vector": as_lists(topics(own))})

    return workspace.engine.map_batches(vectors, merged, pa.schema([*VECTORS][:2]))


def sampled(rows: DataFrame, most: int) -> DataFrame:
    """About that many, by their ids."""
    bar = int(LOTS * min(most / max(rows.count(), 1), 1))
    return rows.where(F.pmod(F.xxhash64("_id"), F.lit(LOTS)) < bar)


def collected(rows: DataFrame) -> pa.Table:
    return rows.toArrow().sort_by("_id")
