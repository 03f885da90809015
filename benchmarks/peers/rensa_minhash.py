"""rensa's MinHash: shingle in Python on every core, sketch and band in Rust, write Delta.

Candidates are not verified. It has the bands that Daft has.
"""

import re
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
from deltalake import write_deltalake
from rensa import RMinHash, RMinHashLSH

BANDS, ROWS = 9, 13
WORD = re.compile(r"\w+")


def shingles(text: str) -> list[str]:
    words = WORD.findall(text.lower())
    return [*map(" ".join, zip(*(words[at:] for at in range(5)), strict=False))] or [text]


def sketches(texts: pa.Array) -> list[RMinHash]:
    return RMinHash.from_token_sets(map(shingles, texts.to_pylist()), BANDS * ROWS, 1)


def main(source: str, out: str) -> None:
    rows = ds.dataset(source, format="parquet" if source.endswith(".parquet") else "json")
    index, kept = RMinHashLSH(0.8, BANDS * ROWS, BANDS), []
    batches = rows.to_batches(columns=["text"], batch_size=2000)
    with ProcessPoolExecutor() as pool:
        for own in pool.map(sketches, (pa.concat_arrays([batch[0]]) for batch in batches)):
            for sketch in own:
                kept.append(not index.query(sketch))
                if kept[-1]:
                    index.insert(len(kept), sketch)
    write_deltalake(out, rows.to_table().filter(np.array(kept)))


if __name__ == "__main__":
    main(*sys.argv[1:])
