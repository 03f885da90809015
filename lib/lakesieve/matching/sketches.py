"""The keys that a lake stores for each row, so that later batches can find it."""

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame

from lakesieve.engine.parts import Batches, gathered
from lakesieve.kernels.buffers import as_numpy, blob_words, offsets_of
from lakesieve.kernels.patterns import leaves
from lakesieve.lake.tables import SKETCHES
from lakesieve.stages.workspace import Workspace


def sketches(rows: DataFrame, exact: Column, workspace: Workspace) -> DataFrame:
    """Each row's band keys, and those of the array `exact` that are not null."""
    own = rows.select("_id", "_bands", exact.alias("exact"))
    return workspace.engine.map_batches(own, _listed, SKETCHES.schema.remove(0))


def _listed(batches: Batches) -> Batches:
    for table in gathered(batches):
        ids, bands, exact = (column.combine_chunks() for column in table.columns)
        keys = blob_words(bands).view(np.int64)
        sizes = np.full(len(ids), len(keys) // len(ids))
        for values, owners in leaves(exact, np.arange(len(ids))):
            owners = owners[as_numpy(values.is_valid())]
            keys = np.insert(keys, owners * sizes[0], as_numpy(values.drop_null()))
            sizes += np.bincount(owners, minlength=len(ids))
        lists = pa.ListArray.from_arrays(offsets_of(sizes).astype(np.int32), keys)
        yield pa.record_batch({"_id": ids, "keys": lists})
