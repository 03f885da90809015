"""A weight for each row, from its reward. Weights are whole numbers until they are written, since
sums of floats would differ from one engine or partitioning to another."""

import math
from collections import Counter
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakesieve.engine.parts import Batches
from lakesieve.kernels.buffers import as_numpy
from lakesieve.kernels.jit import Array
from lakesieve.stages.workspace import Workspace

MASSES = pa.schema({"_row": pa.int64(), "_mass": pa.int64()})
STEPS = 1 << 30


@dataclass(frozen=True)
class Weighting:
    method: Literal["exp", "linear", "top-k"]
    alpha: float
    rounds: int
    normalise: Literal["minmax", "zscore"]

    def masses(self, rows: DataFrame, workspace: Workspace) -> DataFrame:
        """`_mass` for rows with a `_reward` and the `_weight` of an earlier round."""
        own, engine = rows.select("_row", "_reward", "_weight"), workspace.engine
        count, low, high = own.agg(F.count("*"), F.min("_reward"), F.max("_reward")).collect()[0]
        if not count:
            return engine.empty(MASSES)
        centre, spread = low, high - low
        if self.normalise == "zscore" and spread:
            centre, spread = _mean_and_deviation(own, count, low, spread, workspace)

        def logs(batch: pa.RecordBatch) -> Array:
            normalised = (as_numpy(batch["_reward"]) - centre) / (spread or 1)
            with np.errstate(divide="ignore"):
                found: Array = np.log(as_numpy(batch["_weight"])) + self.rounds * self._gain(
                    normalised
                )
            return found

        def largest(batches: Batches) -> float:
            return max((logs(batch).max(initial=-np.inf) for batch in batches), default=-np.inf)

        top, unit = (
            max(engine.run_partitions(own, largest)),
            2.0 ** min(62 - count.bit_length(), 44),
        )

        def scaled(batches: Batches) -> Batches:
            for batch in batches:
                shares = np.exp(logs(batch) - top) if top > -np.inf else np.zeros(len(batch))
                yield pa.record_batch(
                    [batch["_row"], np.rint(shares * unit).astype(np.int64)], MASSES
                )

        return engine.map_batches(own, scaled, MASSES)

    def _gain(self, normalised: Array) -> Array:
        """The logarithm of one round's factor."""
        if self.method == "linear":
            found: Array = np.log(np.maximum(1 + self.alpha * normalised, 0))
            return found
        return self.alpha * normalised * (self.method == "exp")


def _mean_and_deviation(
    rows: DataFrame, count: int, low: float, spread: float, workspace: Workspace
) -> tuple[float, float]:
    def sums(batches: Batches) -> Counter[int]:
        found = Counter[int]()
        for batch in batches:
            steps = np.rint((as_numpy(batch["_reward"]) - low) / spread * STEPS).astype(np.int64)
            found.update({1: int(steps.sum()), 2: sum((steps * steps).tolist())})
        return found

    totals = sum(workspace.engine.run_partitions(rows, sums), Counter[int]())
    mean = Fraction(totals[1], count)
    deviation = math.sqrt(Fraction(totals[2], count) - mean**2)
    return low + float(mean) / STEPS * spread, deviation / STEPS * spread
