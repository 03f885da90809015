"""Named entities from a saved Spark NLP pipeline. It runs in the JVM, where no row stage can call
it, so it goes over all the texts first, and the stage looks up what it found."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakesieve.engine.parts import Batches
from lakesieve.errors import InputError
from lakesieve.kernels.digests import digests
from lakesieve.kernels.jit import Array
from lakesieve.privacy.names import Entity
from lakesieve.stages.arrays import Stored, store
from lakesieve.stages.workspace import Workspace

PACKAGE = "com.johnsnowlabs.nlp:spark-nlp_2.13:7.0.0"
SPANS = pa.schema(dict.fromkeys(["hash", "start", "end"], pa.int64()) | {"label": pa.string()})


class _Spans(NamedTuple):
    hashes: Array
    starts: Array
    ends: Array
    labels: Array


@dataclass(frozen=True)
class Annotated:
    """Only hashes and places are stored, so no name gets into scratch."""

    spans: Stored
    labels: list[str]

    def entities(self, texts: list[str]) -> list[list[Entity]]:
        own, hashes = self.spans.load(_Spans), _hashes(texts)
        bounds = zip(
            *(np.searchsorted(own.hashes, hashes, side) for side in ("left", "right")), strict=True
        )
        return [
            [
                Entity(int(own.starts[n]), int(own.ends[n]), self.labels[own.labels[n]])
                for n in range(*ends)
            ]
            for ends in bounds
        ]


def _hashes(texts: list[str]) -> Array:
    return digests(pa.array(texts, pa.string()))[:, 0].view(np.int64)


def annotated(texts: DataFrame, path: str, workspace: Workspace) -> Annotated:
    workspace.announce("finding names with Spark NLP")
    pipeline = _pipeline(path, workspace)
    column = pipeline.stages[0].getOrDefault("inputCol")
    found = pipeline.transform(texts.toDF(column).distinct())
    chunks = [f.name for f in found.schema if f.metadata.get("annotatorType") == "chunk"]
    if not chunks:
        raise InputError(f"the pipeline {path} gives no chunks: end it with a NerConverter")
    own = found.select(F.col(column).alias("text"), F.explode(F.concat(*chunks)).alias("chunk"))
    label = F.try_element_at("chunk.metadata", F.lit("entity")).alias("label")
    own = own.select("text", "chunk.begin", "chunk.end", label, "chunk.result").dropna()
    table = workspace.workers.map_batches(own, partial(_placed, path), SPANS).toArrow()
    table = table.sort_by([(name, "ascending") for name in SPANS.names])
    labels = table["label"].combine_chunks().dictionary_encode()
    arrays = [*(table[name].to_numpy() for name in SPANS.names[:3]), labels.indices.to_numpy()]
    return Annotated(store([arrays], workspace.scratch), labels.dictionary.to_pylist())


def _pipeline(path: str, workspace: Workspace) -> Any:
    engine = workspace.workers
    if engine.name != "spark" or engine.is_connect:
        raise InputError(f"Spark NLP needs Spark's JVM: use spark-submit --packages {PACKAGE}")
    from pyspark.ml import PipelineModel

    __import__("sparknlp")
    try:
        return PipelineModel.load(path)
    except Exception as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(
            f"cannot load the pipeline {path}, which needs {PACKAGE}: {cause}"
        ) from None


def _placed(path: str, batches: Batches) -> Batches:
    """Java counts in halves of some characters, and its ends are inclusive."""
    for batch in batches:
        texts, begins, ends, labels, results = batch.to_pydict().values()
        spans = []
        for text, begin, end, result in zip(texts, begins, ends, results, strict=True):
            units = text.encode("utf-16-le")
            start, stop = (
                len(units[: 2 * at].decode("utf-16-le", "ignore")) for at in (begin, end + 1)
            )
            if text[start:stop].casefold().split() != result.casefold().split():
                raise ValueError(f"the pipeline {path} changes the text: turn its cleanupMode off")
            spans.append((start, stop))
        if spans:
            yield pa.record_batch([_hashes(texts), *zip(*spans, strict=True), labels], schema=SPANS)
