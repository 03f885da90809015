"""Daft's MinHash deduplication: normalise, sketch, band, group, join components, write Delta.

Candidates are not verified. 9 bands of 13 is the usual choice for 128 hashes at 0.8.
"""

import sys

import daft
import numpy as np
from daft import col, functions
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

BANDS, ROWS = 9, 13


def main(source: str, out: str) -> None:
    read = daft.read_parquet if source.endswith(".parquet") else daft.read_json
    text = functions.normalize(
        col("text"), remove_punct=True, lowercase=True, nfd_unicode=True, white_space=True
    )
    sketch = functions.minhash(text, num_hashes=BANDS * ROWS, ngram_size=5, hash_function="xxhash")
    sketches = read(source).select("id", functions.chunk(sketch, ROWS).alias("band"))
    sketches = sketches.with_column("node", functions.monotonically_increasing_id()).collect()
    bands = sketches.select("node", "band").explode("band").with_column("band", col("band").hash())
    leaders = bands.groupby("band").agg(col("node").min().alias("leader"))
    edges = bands.join(leaders, on="band").where(col("node") != col("leader"))
    edges = edges.select("node", "leader").distinct().to_arrow()

    ends = np.concatenate([edges["node"].to_numpy(), edges["leader"].to_numpy()])
    nodes, dense = np.unique(ends, return_inverse=True)
    graph = coo_array((np.ones(len(edges)), dense.reshape(2, -1)), shape=(len(nodes),) * 2)
    _, firsts = np.unique(connected_components(graph, directed=False)[1], return_index=True)
    dropped = daft.from_pydict({"node": np.delete(nodes, firsts)})
    dropped = sketches.select("id", "node").join(dropped, on="node").select("id").collect()
    read(source).join(dropped, on="id", how="anti").write_deltalake(out)


if __name__ == "__main__":
    main(*sys.argv[1:])
