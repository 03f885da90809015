"""Learning from a bounded sample of the rows, and then scoring all of them in parallel."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakesieve.engine.parts import Batches
from lakesieve.kernels.buffers import as_numpy
from lakesieve.kernels.jit import Array
from lakesieve.kernels.vectors import as_matrix
from lakesieve.labelling import classifier, noise, probabilities
from lakesieve.labelling.classifier import Classifier
from lakesieve.labelling.noise import Noise
from lakesieve.records.content import content_of
from lakesieve.records.display import said
from lakesieve.records.options import Reading
from lakesieve.stages.arrays import Stored, store
from lakesieve.stages.shards import Shards
from lakesieve.stages.workspace import Workspace

READ_CHARACTERS = 2000
# The sample's bounds, and the rows of a rare class that it takes all the same.
MOST_ROWS, MOST_CHARACTERS, LEAST_OF_CLASS = 40_000, 8_000_000, 50
LOTS = 1 << 40
SUSPECTS = pa.schema(
    {"_row": pa.int64(), "score": pa.float64()}
    | dict.fromkeys(["_id", "given", "suggested"], pa.string())
)


class Suspects(NamedTuple):
    # As `SUSPECTS`.
    rows: DataFrame
    sampled: int
    # The estimated share of right labels.
    accuracy: float
    # How well the classifier ranks each class's rows above the others': 0 by chance, and at most 1.
    informedness: float


def suspects(
    rows: DataFrame,
    sizes: Mapping[str, int],
    characters: int,
    column: str | None,
    workspace: Workspace,
) -> Suspects:
    """`sizes` are the rows of each class to look at, in order. `column` has probabilities.
    The rows may have a `vector`."""
    shares = _sampled_shares(np.array([*sizes.values()]), characters)
    classes = pa.table(
        {"_given": [*sizes], "class": range(len(sizes)), "bar": (shares * LOTS).astype(np.int64)}
    )
    own = workspace.frame_of(classes).join(
        rows.select("_row", "_id", "_given", "_fold", "_published", *{"vector"} & {*rows.columns}),
        "_given",
    )
    scorer = _Scorer(workspace.shards, workspace.options, [*sizes], column)
    chosen = own.where(F.pmod(F.xxhash64("_id"), F.lit(LOTS)) < F.col("bar"))
    sample = pa.concat_tables(workspace.run_groups(*workspace.by_shard(chosen), scorer.sample))
    sample = sample.sort_by("_id").combine_chunks().to_batches()[0]
    given = as_numpy(sample["class"])
    if column:
        scores = as_numpy(sample["seen"].flatten()).reshape(len(given), -1)
    else:
        model, scores = classifier.trained(
            sample["seen"], _folds(sample), given, len(sizes), _vectors(sample)
        )
        scorer = replace(scorer, model=store([model], workspace.scratch))
    scorer = replace(scorer, noise=(found := Noise.of(scores, given)))
    workspace.announce("scoring labels")
    new = workspace.by_shard(own.where(~F.col("_published")))
    right = found.truths(scores, given)[np.arange(len(given)), given]
    figures = float(np.average(right, weights=1 / shares[given])), _informedness(scores, given)
    return Suspects(
        workspace.stash_groups(*new, scorer.suspects, SUSPECTS).frame, len(given), *figures
    )


def _informedness(scores: Array, given: Array) -> float:
    """Twice the area under the ROC curve, less one, as a mean over the rows' classes."""
    chances, total = noise.softmax(scores), 0
    for label in np.unique(given):
        own, others = chances[given == label, label], np.sort(chances[given != label, label])
        below = np.searchsorted(others, own, "left") + np.searchsorted(others, own, "right")
        total += (below / max(len(others), 1) - 1).sum()
    return float(total / len(given))


def _sampled_shares(sizes: Array, characters: int) -> Array:
    share = min(MOST_ROWS / sizes.sum(), MOST_CHARACTERS / max(characters, 1))
    shares: Array = np.minimum(np.maximum(share, LEAST_OF_CLASS / sizes), 1)
    return shares


def _vectors(keys: pa.RecordBatch) -> Array | None:
    return as_matrix(keys["vector"]) if "vector" in keys.schema.names else None


def _folds(keys: pa.RecordBatch) -> Array:
    """By the text, so that no row is scored by weights that have seen its copy."""
    return as_numpy(keys["_fold"]) % classifier.FOLDS


@dataclass(frozen=True)
class _Scorer:
    shards: Shards
    options: Reading
    classes: Sequence[str]
    column: str | None
    model: Stored | None = None
    noise: Noise | None = None

    def sample(self, keys: pa.Table) -> pa.Table:
        found = (
            own.append_column("seen", self._seen(own, rows))
            for own, rows in self.shards.fetch_gathered(keys)
        )
        return pa.Table.from_batches(found)

    def suspects(self, keys: pa.Table) -> Batches:
        assert self.noise
        for own, rows in self.shards.fetch_gathered(keys):
            given, seen = as_numpy(own["class"]), self._seen(own, rows)
            if self.model:
                scores = self.model.load(Classifier).scores(seen, _folds(own), _vectors(own))
            else:
                scores = as_numpy(seen.flatten()).reshape(len(own), -1)
            wrong, better = noise.doubts(self.noise.truths(scores, given), given)
            found = [
                own["_row"],
                wrong.astype(float).round(4),
                own["_id"],
                own["_given"],
                pa.array(self.classes).take(better),
            ]
            yield pa.record_batch(found, schema=SUSPECTS).filter(better != given)

    def _seen(self, keys: pa.RecordBatch, rows: pa.RecordBatch) -> pa.Array:
        if self.column:
            scores = probabilities.scores_of(rows, self.column, self.classes, keys["_id"])
            return pa.FixedSizeListArray.from_arrays(scores.ravel(), scores.shape[1])
        return pc.utf8_slice_codeunits(
            said(content_of(rows, self.options), False), 0, READ_CHARACTERS
        )
