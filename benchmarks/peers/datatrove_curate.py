"""datatrove's Gopher filters, personal-data formatter and four MinHash stages, one task a core."""

import os
import shutil
import sys
from pathlib import Path

from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline import dedup, filters
from datatrove.pipeline.dedup.minhash import MinhashConfig
from datatrove.pipeline.formatters import PIIFormatter
from datatrove.pipeline.readers import JsonlReader
from datatrove.pipeline.writers import JsonlWriter


def one_file_a_core(source: str, out: str) -> Path:
    """datatrove gives each task whole files."""
    cores, lines = os.cpu_count() or 1, Path(source).read_bytes().splitlines(keepends=True)
    (parts := Path(out, "parts")).mkdir(parents=True)
    for core in range(cores):
        (parts / f"{core}.jsonl").write_bytes(b"".join(lines[core::cores]))
    return parts


def main(source: str, out: str) -> None:
    cores, config, parts = os.cpu_count() or 1, MinhashConfig(), one_file_a_core(source, out)
    clean, signatures, buckets, remove = (f"{out}/{name}" for name in "abcd")
    cleaning = [
        JsonlReader(str(parts)),
        filters.GopherRepetitionFilter(),
        # The generated words include no English stop words.
        filters.GopherQualityFilter(min_stop_words=None, max_non_alpha_words_ratio=None),
        PIIFormatter(),
        JsonlWriter(clean, compression=None),
        dedup.MinhashDedupSignature(signatures, config=config),
    ]
    kept = JsonlWriter(f"{out}/kept", compression=None)
    steps = [
        (cleaning, cores),
        ([dedup.MinhashDedupBuckets(signatures, buckets, config=config)], config.num_buckets),
        ([dedup.MinhashDedupCluster(buckets, remove, config=config)], 1),
        ([JsonlReader(clean), dedup.MinhashDedupFilter(remove), kept], cores),
    ]
    for number, (pipeline, tasks) in enumerate(steps):
        logs = f"{out}/logs-{number}"
        LocalPipelineExecutor(pipeline, tasks, cores, logs, start_method="fork").run()
    shutil.rmtree(parts)


if __name__ == "__main__":
    main(*sys.argv[1:])
