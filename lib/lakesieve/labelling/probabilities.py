"""The user's own out-of-fold probabilities."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from lakesieve.errors import InputError
from lakesieve.kernels.jit import Array
from lakesieve.records import cells, columns, json_text

LEAST = 1e-6


def scores_of(batch: pa.RecordBatch, name: str, classes: Sequence[str], ids: pa.Array) -> Array:
    """From a column of lists or of objects, or from the columns `name` + class. What they give to
    a class that no row has is left out."""
    if own := columns.find(batch.schema, name):
        rows = [_listed(value, classes, name) for value in batch[own].to_pylist()]
    else:
        columns.require(batch.schema, names := [name + label for label in classes])
        found = (batch[columns.find(batch.schema, own)] for own in names)
        rows = [*zip(*(cells.parsed(own, pa.float64()).to_pylist() for own in found), strict=True)]
    chances = np.array(
        [[p if type(p) in (int, float) else np.nan for p in row] for row in rows], np.float32
    )
    for row in np.flatnonzero(~((chances >= 0).all(axis=1) & (chances.sum(axis=1) < 1.05)))[:1]:
        raise InputError(
            f"in row {ids[row].as_py()}, {name!r} holds no probabilities that add up to 1"
        )
    scores: Array = np.log(chances.clip(LEAST))
    return scores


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
