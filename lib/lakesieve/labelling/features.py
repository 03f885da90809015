"""Texts as TF-IDF vectors, in any language."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from lakesieve.kernels.grams import FEATURES, grams
from lakesieve.kernels.jit import Array

# A word has many runs of letters, which together should count about as much as it does.
LETTER_WEIGHT = 0.65


class Vocabulary(NamedTuple):
    # The features that are kept, in order, and how much each tells.
    features: Array
    rarities: Array

    @classmethod
    def of(cls, counts: Any, most: int) -> "Vocabulary":
        """A feature of only one row says nothing of any other."""
        rows = np.bincount(counts.indices, minlength=FEATURES)
        shared = np.flatnonzero(rows > 1)
        kept = np.sort(shared[np.argsort(-rows[shared], kind="stable")[:most]])
        rarities = (np.log(counts.shape[0] / rows[kept]) + 1) * np.where(kept & 1, LETTER_WEIGHT, 1)
        return cls(kept, rarities.astype(np.float32))

    def vectors(self, counts: Any) -> Any:
        """Each has length one, and then a last column that is the same in all."""
        own = counts[:, self.features]
        rows = np.repeat(np.arange(own.shape[0]), np.diff(own.indptr))
        values = (1 + np.log(own.data)) * self.rarities[own.indices]
        own.data = (values / np.sqrt(np.bincount(rows, values**2))[rows]).astype(np.float32)
        constant = np.full((own.shape[0], 1), 0.1, np.float32)
        return sparse.hstack([own, sparse.csr_array(constant)], format="csr")


def counted(texts: pa.Array) -> Any:
    found, starts = grams(texts)
    counts = sparse.csr_array(
        (np.ones(len(found), np.float32), found, starts), (len(texts), FEATURES)
    )
    counts.sum_duplicates()
    return counts
