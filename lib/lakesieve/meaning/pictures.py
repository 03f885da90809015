"""Findings on rows that pair a picture with a text."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakesieve.engine.parts import Batches, gathered
from lakesieve.kernels.shingles import ANSWER, PROMPT
from lakesieve.kernels.vectors import as_matrix, cosines
from lakesieve.meaning.asking import SOURCES, Question, asked, fetched
from lakesieve.meaning.embedding import Embedder, encoded, spoken
from lakesieve.models import vision
from lakesieve.models.neural import Model
from lakesieve.records import columns, images
from lakesieve.records.options import Reading
from lakesieve.records.problems import UnreadableError
from lakesieve.stages.rows import Rows
from lakesieve.stages.shards import Shards
from lakesieve.stages.workspace import Workspace
from lakesieve.storage.places import Place, place_of

SEEN = pa.schema(
    {"_row": pa.int64(), "_likeness": pa.int64(), "reason": pa.string(), "detail": pa.string()}
)
SCORED = pa.schema({"_row": pa.int64(), "score": pa.float64(), "text": pa.string()})
AT_ONCE = 64


def _descriptions(rows: Rows) -> list[pa.Array]:
    """In a chat, it is the answer that speaks of the picture."""
    return [pc.coalesce(spoken(rows, ANSWER), spoken(rows, PROMPT))]


@dataclass(frozen=True)
class Pictures:
    column: str
    folder: str | None

    def _cells(self, rows: Rows) -> list[tuple[list[Any], Place]]:
        """By default, a path starts from the folder of the row's own file."""
        values = rows.batch[columns.find(rows.batch.schema, self.column)].to_pylist()
        sources = (own.rpartition(":")[0] or own for own in rows.notes[SOURCES].to_pylist())
        folders = (
            place_of(self.folder) if self.folder else place_of(own).parent for own in sources
        )
        return [*zip(map(images.references, values), folders, strict=True)]

    def seen(self, rows: DataFrame, workspace: Workspace) -> DataFrame:
        """`SEEN`, for the rows that name a picture."""
        workspace.announce("opening pictures")
        tasks = max(workspace.rows // 500, 1)
        keys = rows.select("_row", F.pmod(F.xxhash64("_row"), F.lit(tasks)).alias("_task"))
        opening = partial(self._opened, workspace.shards, workspace.options)
        return workspace.stash_groups(keys, tasks, opening, SEEN).frame

    def _opened(self, shards: Shards, options: Reading, keys: pa.Table) -> Batches:
        for own, rows in fetched(shards, options, keys, AT_ONCE):
            found = []
            for row, (cell, folder) in zip(own["_row"].to_pylist(), self._cells(rows), strict=True):
                try:
                    each = [images.decoded(images.bytes_of(one, folder)).likeness for one in cell]
                    found += [{"_row": row, "_likeness": hash(tuple(each))}] * bool(each)
                except UnreadableError as problem:
                    found.append({"_row": row, "reason": problem.reason, "detail": problem.detail})
            yield pa.RecordBatch.from_pylist(found, SEEN)

    def _first(self, rows: Rows) -> list[pa.Array]:
        return [
            pa.array([images.bytes_of(own[0], at) for own, at in self._cells(rows)], pa.binary())
        ]

    def clip_scores(self, rows: DataFrame, model: Model, workspace: Workspace) -> DataFrame:
        tag = f"{model.name}@{model.revision}"
        seen = Question(
            f"{tag} picture", self._first, partial(vision.picture_vectors, model), AT_ONCE
        )
        said = Question(f"{tag} text", _descriptions, partial(vision.text_vectors, model))
        return _compared(rows, seen, said, workspace)

    def caption_scores(
        self, rows: DataFrame, model: Model, by: Embedder, workspace: Workspace
    ) -> DataFrame:
        assert by.model
        writing = partial(vision.captions, model, by.model)
        seen = Question(
            f"{model.name}@{model.revision} caption, {by.tag}", self._first, writing, AT_ONCE
        )
        return _compared(
            rows, seen, Question(by.tag, _descriptions, partial(encoded, by.model)), workspace
        )


def _compared(rows: DataFrame, seen: Question, said: Question, workspace: Workspace) -> DataFrame:
    texts = asked(rows, said, workspace).select("_row", F.col("vector").alias("other"))
    both = texts.join(asked(rows, seen, workspace), "_row")
    return workspace.stash(workspace.engine.map_batches(both, _scored, SCORED)).frame


def _scored(batches: Batches) -> Batches:
    for table in gathered(batches):
        scores = cosines(as_matrix(table["vector"]), as_matrix(table["other"]))
        yield from pa.table([table["_row"], scores, table["text"]], schema=SCORED).to_batches()
