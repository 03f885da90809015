"""Times lakesieve beside its peers: whole processes, in turn, on the same files.

python benchmarks/run.py [CASE...] [--repeats 3] [--corpus FILE]
"""

import argparse
import os
import shutil
import statistics
import sys
from fnmatch import filter as matching
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json
from cases import CASES, INTENTS, REFERENCES, SAMPLE, SMALL
from commands import OUT, WORK, cli, elsewhere, timed
from deltalake import DeltaTable


def count_kept() -> str:
    if (OUT / "kept").exists():
        ids = pa.concat_tables(map(pyarrow.json.read_json, (OUT / "kept").iterdir()))["id"]
    elif not any((table / "_delta_log").exists() for table in (OUT, OUT / "data")):
        return " | "
    else:
        table = DeltaTable(OUT / "data" if (OUT / "data").exists() else OUT)
        ids = pa.table(table.scan(columns=["id"]))["id"].cast(pa.string())
    return f"{len(ids):,} | {pc.sum(pc.starts_with(ids, 'copy')).as_py():,}"


def files_of(source: Path) -> list[Path]:
    return [*source.glob("data/*/*.parquet")] or [source]


def run_case(name: str, source: Path, repeats: int) -> None:
    case = CASES[name]
    sources = dict.fromkeys(case.tools, source)
    sources |= {tool: elsewhere(other) for tool, other in case.others.items()}
    runs: dict[str, list[tuple[float, float]]] = {tool: [] for tool in case.tools}
    kept = {}
    for _ in range(repeats):
        for tool, own in sources.items():
            # Every tool starts with the file in the page cache.
            for path in files_of(own):
                with path.open("rb") as file, open(os.devnull, "wb") as nowhere:
                    shutil.copyfileobj(file, nowhere)
            runs[tool].append(timed(case.tools[tool], own))
            kept[tool] = elsewhere(count_kept)
    medians = {tool: statistics.median(s for s, _ in own) for tool, own in runs.items()}
    sizes = {tool: sum(own.stat().st_size for own in files_of(sources[tool])) for tool in runs}
    speeds = {tool: sizes[tool] / 1e6 / medians[tool] for tool in runs}
    for tool, own in runs.items():
        seconds, memory = zip(*own, strict=True)
        spread = f"{medians[tool]:.1f} ({min(seconds):.1f} to {max(seconds):.1f})"
        speed = f"{speeds[tool]:.3g} | {speeds[tool] / [*speeds.values()][-1]:.2f}"
        print(f"| {name} | {tool} | {spread} | {speed} | {max(memory):.2f} | {kept[tool]} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "cases", nargs="*", metavar="CASE", help=f"or a pattern: {', '.join(CASES)}"
    )
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--corpus", type=Path, help="your own file, with id and text columns")
    options = parser.parse_args()
    # Compile the kernels, and every module that a run imports, before anything is timed.
    for tool in (cli("curate", against=SAMPLE), cli("split")):
        timed(tool, SMALL())
    print("| Case | Tool | Seconds | MB/s | Speed-up | GB | Rows kept | Planted copies left |")
    print("|---|---|---|---|---|---|---|---|")
    for name in [own for pattern in options.cases or "*" for own in matching(CASES, pattern)]:
        if not all(map(os.path.exists, {"leakage": REFERENCES, "labels": [INTENTS]}.get(name, ()))):
            print(f"| {name} | skipped: it needs public data, see TEST_SETS |")
            continue
        source = options.corpus or elsewhere(CASES[name].source)
        run_case(name, source, options.repeats)
        shutil.rmtree(WORK / "append", ignore_errors=True)
        sys.stdout.flush()
    shutil.rmtree(OUT, ignore_errors=True)


if __name__ == "__main__":
    main()
