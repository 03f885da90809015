"""The ways to run a tool on a source, and how a run is timed."""

import multiprocessing
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path
from threading import Event, Thread
from typing import Any

import psutil
from lakesieve.engine import spark_session as spark

ROOT = Path(__file__).resolve().parents[1]
WORK = ROOT / "build" / "bench"
OUT = WORK / "out"
BIN = Path(sys.executable).parent
PEERS = ROOT / "benchmarks" / "peers"
ENVIRONMENT = {**os.environ, "PATH": f"{BIN}:{os.environ['PATH']}", "DO_NOT_TRACK": "1"}
CALL = "import sys, lakesieve; getattr(lakesieve, sys.argv[1])(*sys.argv[2:4], **{!r})"
Command = Callable[[Path], list[object]]


def _flags(options: dict[str, Any]) -> list[str]:
    listed = {name: own if isinstance(own, list) else [own] for name, own in options.items()}
    return [f"--{name}={value}" for name, values in listed.items() for value in values]


def _out(job: str) -> list[object]:
    return ["--to" if job == "export" else "--out", OUT]


def cli(job: str, **options: Any) -> Command:
    return lambda source: [BIN / "lakesieve", job, source, *_out(job), *_flags(options)]


def python_api(job: str, **options: Any) -> Command:
    return lambda source: [sys.executable, "-c", CALL.format(options), job, source, OUT]


def spark_job(job: str, **options: Any) -> Command:
    launcher = ROOT / "jobs" / f"run_{job}.py"
    return lambda source: submit(launcher, source, *_out(job), *_flags(options))


def peer(script: str, *more: object) -> Command:
    return lambda source: [ROOT / "build/peers/bin/python", PEERS / script, source, OUT, *more]


def spark_peer(script: str) -> Command:
    return lambda source: submit(PEERS / script, source, OUT)


def submit(*arguments: object) -> list[object]:
    """Both sides get the same Spark, with the settings that lakesieve picks for one machine."""
    settings = spark.DELTA | spark.PRIVATE | spark.LOCAL | spark.delta_jars()
    flags = [part for key, value in settings.items() for part in ("--conf", f"{key}={value}")]
    return [BIN / "spark-submit", "--master=local[*]", "--driver-memory=6g", *flags, *arguments]


def timed(tool: Command, source: Path) -> tuple[float, float]:
    """Seconds, and the peak resident gigabytes of all its processes together."""
    shutil.rmtree(OUT, ignore_errors=True)
    command, sizes, ended = [*map(str, tool(source))], [0], Event()

    def watch(process: psutil.Process) -> None:
        while not ended.wait(0.2):
            with suppress(psutil.Error):
                sizes.append(sum(p.memory_info().rss for p in [process, *process.children(True)]))

    with (WORK / "log.txt").open("wb") as log:
        started = time.perf_counter()
        child = subprocess.Popen(command, stdout=log, stderr=log, env=ENVIRONMENT)
        Thread(target=watch, args=[psutil.Process(child.pid)]).start()
        status, seconds = child.wait(), time.perf_counter() - started
        ended.set()
    # A job that ends with a failed verdict has still done all its work.
    if status and not any(OUT.glob("runs/*")):
        sys.exit(f"{command[0]} failed: see {log.name}")
    return seconds, max(sizes) / 1e9


def elsewhere(function: Callable[..., Any], *arguments: object) -> Any:
    """In a process of its own, which gives its memory back."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()
