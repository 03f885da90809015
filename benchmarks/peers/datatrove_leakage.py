"""datatrove's n-gram decontamination, with questions indexed too, one task a core."""

import gzip
import json
import os
import sys
from pathlib import Path

import numpy as np
from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline import decont
from datatrove.pipeline.readers import JsonlReader
from datatrove.pipeline.writers import JsonlWriter
from datatrove_curate import one_file_a_core

# lighteval is only needed to download benchmarks.
decont.NGramsDecontIndexer._requires_dependencies = []


def main(source: str, out: str, *references: str) -> None:
    config = decont.NGramsDecontConfig(find_query_ngrams=True)
    (index := Path(out, "index")).mkdir(parents=True)
    indexer = decont.NGramsDecontIndexer(str(index), config=config)
    for number, reference in enumerate(references):
        hashes = set()
        with (gzip.open if reference.endswith(".gz") else open)(reference, "rt") as file:
            for item in map(json.loads, file):
                answer = item.get("answer") or item["canonical_solution"]
                hashes.update(
                    indexer.compute_hashes(answer, item.get("question") or item["prompt"])
                )
        np.array([*hashes], config.hash_config.np_descr).tofile(index / f"{number}.index.hashes")
    # Like an audit, it writes only what it finds.
    found = JsonlWriter(f"{out}/found", compression=None)
    pipeline = [
        JsonlReader(str(one_file_a_core(source, out))),
        decont.NGramsDecontFilter(str(index), config, found),
    ]
    cores = os.cpu_count() or 1
    LocalPipelineExecutor(pipeline, cores, cores, f"{out}/logs", start_method="fork").run()


if __name__ == "__main__":
    main(*sys.argv[1:])
