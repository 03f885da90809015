"""Times lakesieve beside its peers: whole processes, in turn, on the same files.

python benchmarks/run.py [CASE...] [--repeats 3] [--corpus FILE]
"""

import argparse
import multiprocessing
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json
from corpus import write_corpus
from deltalake import DeltaTable
from lakesieve.engine import spark
from tables import write_features, write_orders

ROOT = Path(__file__).resolve().parents[1]
WORK = ROOT / "build" / "bench"
OUT = WORK / "out"
SAMPLE = ROOT / "jobs" / "examples" / "test.csv"
BIN = Path(sys.executable).parent
PEERS = ROOT / "benchmarks" / "peers"
ENVIRONMENT = {**os.environ, "PATH": f"{BIN}:{os.environ['PATH']}", "DO_NOT_TRACK": "1"}
TEST_SETS = Path(os.environ.get("TEST_SETS", ROOT.parent / "shared" / "data" / "leakage"))
REFERENCES = [TEST_SETS / "gsm8k_test.jsonl", TEST_SETS / "HumanEval.jsonl.gz"]
Command = Callable[[Path], list[object]]


def cli(job: str, *flags: object) -> Command:
    return lambda source: [BIN / "lakesieve", job, source, "--out", OUT, *flags]


def appending(job: str) -> Command:
    """The source's last hundredth, to a lake of the rest."""

    def command(source: Path) -> list[object]:
        lake, head, tail = (WORK / "append" / name for name in (job, "head.jsonl", "tail.jsonl"))
        if not lake.exists():
            elsewhere(cut_tail, source, head, tail)
            timed(cli(job), head)
            OUT.rename(lake)
        shutil.copytree(lake, OUT, copy_function=os.link)
        return cli(job, "--append")(tail)

    return command


def cut_tail(source: Path, head: Path, tail: Path) -> None:
    lines = source.read_bytes().splitlines(keepends=True)
    head.parent.mkdir(exist_ok=True)
    head.write_bytes(b"".join(lines[: -len(lines) // 100]))
    tail.write_bytes(b"".join(lines[-len(lines) // 100 :]))


def python_api(source: Path) -> list[object]:
    script = "import sys, lakesieve; lakesieve.curate(*sys.argv[1:])"
    return [sys.executable, "-c", script, source, OUT]


def peer(script: str, *more: object) -> Command:
    return lambda source: [ROOT / "build/peers/bin/python", PEERS / script, source, OUT, *more]


def submit(*arguments: object) -> list[object]:
    """Both sides get the same Spark, with the settings that lakesieve picks for one machine."""
    settings = spark.DELTA | spark.PRIVATE | spark.LOCAL | spark.delta_jars()
    flags = [part for key, value in settings.items() for part in ("--conf", f"{key}={value}")]
    return [
        BIN / "spark-submit",
        "--master",
        "local[*]",
        "--driver-memory",
        "6g",
        *flags,
        *arguments,
    ]


def spark_job(job: str, *flags: object) -> Command:
    return lambda source: submit(ROOT / "jobs" / f"run_{job}.py", source, "--out", OUT, *flags)


def spark_peer(script: str) -> Command:
    return lambda source: submit(PEERS / script, source, OUT)


def corpus(name: str, megabytes: float, words: int = 400) -> Callable[[], Path]:
    return partial(write_corpus, WORK / name, megabytes, words)


def features(rows: int) -> Path:
    """And beside it a baseline of as many rows."""
    write_features(WORK / f"features-{rows}.baseline.parquet", rows, seed=2)
    return write_features(WORK / f"features-{rows}.parquet", rows, seed=1)


def with_baseline(tool: Callable[..., Command], *arguments: object) -> Command:
    return lambda source: tool(*arguments, source.with_suffix(".baseline.parquet"))(source)


@dataclass(frozen=True)
class Case:
    source: Callable[[], Path]
    # The last tool is the one that the others are compared with.
    tools: dict[str, Command]
    # A peer that is too slow for the whole file gets this much of it, and speeds are compared.
    peer_megabytes: float | None = None


DOCUMENTS = corpus("documents.jsonl", 1000)
DAFT = {"dedup": cli("dedup"), "Daft": peer("daft_minhash.py")}
CONTRACT = ("--contract", ROOT / "benchmarks" / "orders.yaml")
CASES = {
    "parquet": Case(corpus("documents.parquet", 1000), DAFT),
    "jsonl": Case(DOCUMENTS, DAFT),
    "spark": Case(
        corpus("quarter.jsonl", 250),
        {"dedup": spark_job("dedup"), "MinHashLSH": spark_peer("spark_minhash.py")},
    ),
    "curate": Case(
        DOCUMENTS, {"curate": cli("curate"), "datatrove": peer("datatrove_curate.py")}, 15
    ),
    "leakage": Case(
        DOCUMENTS,
        {
            "leakage": cli("leakage", *(f"--against={path}" for path in REFERENCES)),
            "dedup": cli("dedup"),
            "datatrove": peer("datatrove_leakage.py", *REFERENCES),
        },
        30,
    ),
    **{
        f"append-{job}": Case(DOCUMENTS, {"1%": appending(job), job: cli(job)})
        for job in ("dedup", "curate")
    },
    "split": Case(DOCUMENTS, {"split": cli("split")}),
    "gate": Case(
        partial(write_orders, WORK / "orders.parquet"),
        {
            "gate": cli("gate", *CONTRACT),
            "gate on Spark": spark_job("gate", *CONTRACT),
            "Great Expectations": spark_peer("gx_gate.py"),
        },
    ),
    "drift": Case(
        partial(features, 5_000_000), {"drift": with_baseline(cli, "drift", "--baseline")}
    ),
    # Evidently takes too long on the five million.
    "drift-small": Case(
        partial(features, 1_000_000),
        {
            "drift": with_baseline(cli, "drift", "--baseline"),
            "Evidently": with_baseline(peer, "evidently_drift.py"),
        },
    ),
    "chats": Case(corpus("chats.jsonl", 250), {"curate": cli("curate")}),
    "chinese": Case(corpus("chinese.jsonl", 250), {"curate": cli("curate")}),
    "small": Case(
        corpus("small.jsonl", 0.96, 150), {"curate": cli("curate"), "Python": python_api}
    ),
}


def timed(tool: Command, source: Path) -> tuple[float, float]:
    """Seconds, and the peak resident gigabytes of the largest process."""
    shutil.rmtree(OUT, ignore_errors=True)
    command = tool(source)
    with (WORK / "log.txt").open("wb") as log:
        started = time.perf_counter()
        child = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, env=ENVIRONMENT)
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{command[0]} failed: see {log.name}")
    unit = 1 if sys.platform == "darwin" else 1024
    return time.perf_counter() - started, usage.ru_maxrss * unit / 1e9


def elsewhere(function: Callable[..., Any], *arguments: object) -> Any:
    """In a process of its own, since a child's peak memory starts from its parent's."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def count_kept() -> str:
    if (OUT / "kept").exists():
        ids = pa.concat_tables(map(pyarrow.json.read_json, (OUT / "kept").iterdir()))["id"]
    elif not any((table / "_delta_log").exists() for table in (OUT, OUT / "data")):
        return " | "
    else:
        table = DeltaTable(OUT / "data" if (OUT / "data").exists() else OUT)
        ids = pa.table(table.scan(columns=["id"]))["id"].cast(pa.string())
    return f"{len(ids):,} | {pc.sum(pc.starts_with(ids, 'copy')).as_py():,}"


def first_lines(source: Path, megabytes: float) -> Path:
    with source.open("rb") as file:
        (part := WORK / "slice.jsonl").write_bytes(b"".join(file.readlines(int(megabytes * 1e6))))
    return part


def run_case(name: str, source: Path, repeats: int) -> None:
    case = CASES[name]
    sources = dict.fromkeys(case.tools, source)
    if case.peer_megabytes:
        sources[[*case.tools][-1]] = first_lines(source, case.peer_megabytes)
    runs: dict[str, list[tuple[float, float]]] = {tool: [] for tool in case.tools}
    kept = {}
    for _ in range(repeats):
        for tool, own in sources.items():
            # Every tool starts with the file in the page cache.
            with own.open("rb") as file, open(os.devnull, "wb") as nowhere:
                shutil.copyfileobj(file, nowhere)
            runs[tool].append(timed(case.tools[tool], own))
            kept[tool] = elsewhere(count_kept)
    medians = {tool: statistics.median(s for s, _ in own) for tool, own in runs.items()}
    speeds = {tool: sources[tool].stat().st_size / 1e6 / medians[tool] for tool in runs}
    for tool, own in runs.items():
        seconds, memory = zip(*own, strict=True)
        spread = f"{medians[tool]:.1f} ({min(seconds):.1f} to {max(seconds):.1f})"
        speed = f"{speeds[tool]:.3g} | {speeds[tool] / [*speeds.values()][-1]:.2f}"
        print(f"| {name} | {tool} | {spread} | {speed} | {max(memory):.2f} | {kept[tool]} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--corpus", type=Path, help="your own file, with id and text columns")
    options = parser.parse_args()
    # Compile the kernels, and every module that a run imports, before anything is timed.
    warm = write_corpus(WORK / "warm.parquet", 1)
    for tool in (cli("curate", "--against", SAMPLE), cli("split")):
        timed(tool, warm)
    print("| Case | Tool | Seconds | MB/s | Speed-up | GB | Rows kept | Planted copies left |")
    print("|---|---|---|---|---|---|---|---|")
    for name in options.cases or CASES:
        if name == "leakage" and not all(path.exists() for path in REFERENCES):
            print(f"| {name} | skipped: TEST_SETS must name a folder with GSM8K and HumanEval |")
            continue
        source = options.corpus or elsewhere(CASES[name].source)
        run_case(name, source, options.repeats)
        shutil.rmtree(WORK / "append", ignore_errors=True)
        sys.stdout.flush()
    shutil.rmtree(OUT)


if __name__ == "__main__":
    main()
