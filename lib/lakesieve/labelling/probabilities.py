"""The user's own out-of-fold probabilities."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from lakesieve.errors import InputError
from lakesieve.kernels.jit import Array
from lakesieve.records import cells, columns, json_text

LEAST = 1e-6


def scores_of(batch: pa.RecordBatch, name: str, classes: Sequence[str]) -> Array:
    """From a column of lists or of objects, or from the columns `name` + class."""
    if own := columns.find(batch.schema, name):
        rows = [_listed(value, classes, name) for value in batch[own].to_pylist()]
    else:
        columns.require(batch.schema, names := [name + label for label in classes])
        found = (batch[columns.find(batch.schema, own)] for own in names)
        rows = [*zip(*(cells.parsed(own, pa.float64()).to_pylist() for own in found), strict=True)]
    try:
        chances = np.array(rows, np.float32)
    except (ValueError, TypeError):
        chances = np.full((1, 1), np.nan)
    if not ((chances >= 0).all() and (np.abs(chances.sum(axis=1) - 1) < 0.05).all()):
        raise InputError(f"each row's probabilities in {name!r} must be numbers that add up to 1")
    return np.log(chances.clip(LEAST))  # type: ignore[no-any-return]


def _listed(value: Any, classes: Sequence[str], name: str) -> Any:
    own = json_text.structure(value) if type(value) is str else value
    if type(own) is list and own and type(own[0]) is tuple:
        own = {str(key): chance for key, chance in own}
    if type(own) is dict:
        return [own.get(label) or 0 for label in classes]
    if type(own) is not list or len(own) != len(classes):
        raise InputError(
            f"{name!r} must hold an object by label, or a list of {len(classes)} probabilities "
            f"in the order {', '.join(classes[:5])}" + ", ..." * (len(classes) > 5)
        )
    return own
