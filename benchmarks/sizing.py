"""What a cluster needs: bytes shuffled, scratch and the driver's memory, at two sizes.

Two executors run as processes of their own, and Spark does every join.
"""

import json
import shutil
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import psutil
from cases import corpus
from commands import ENVIRONMENT, OUT, ROOT, WORK, elsewhere, submit
from lakesieve.engine.spark import KEYS_SETTING
from pyspark.find_spark_home import _find_spark_home

EVENTS = WORK / "events"
SETTINGS = {
    KEYS_SETTING: 0,
    "spark.eventLog.enabled": "true",
    "spark.eventLog.dir": EVENTS,
    "spark.eventLog.compress": "false",
    "spark.eventLog.rolling.enabled": "false",
    "spark.authenticate.secret": "loopback-only",
}
FLAGS = ["--master=local-cluster[2,1,2048]", "--driver-memory=512m", "--executor-memory=2g"]
SOURCES = [
    ("dedup", corpus("100mb.parquet", 100)),
    ("dedup", corpus("documents.parquet", 1000)),
    ("dedup", corpus("short.parquet", 590, 40)),
    ("curate", corpus("quarter.jsonl", 250)),
]


def bytes_under(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*"))


def shuffled() -> int:
    events = (json.loads(line) for file in EVENTS.glob("app*") for line in file.open())
    tasks = (event["Task Metrics"] for event in events if "Task Metrics" in event)
    return sum(task["Shuffle Write Metrics"]["Shuffle Bytes Written"] for task in tasks)


def peaks(job: str, source: Path) -> tuple[int, int]:
    """The driver's Python process, and scratch."""
    flags = [*FLAGS, *(f"--conf={key}={value}" for key, value in SETTINGS.items())]
    command = submit(*flags, launcher := ROOT / "jobs" / f"run_{job}.py", source, "--out", OUT)
    more = {"SPARK_HOME": _find_spark_home(), "SPARK_LOCAL_IP": "127.0.0.1"}
    memory = scratch = 0
    with (WORK / "log.txt").open("wb") as log:
        options = {"env": ENVIRONMENT | more, "stdout": log, "stderr": subprocess.STDOUT}
        spark = psutil.Popen([*map(str, command)], **options)
        while spark.poll() is None:
            with suppress(psutil.Error, OSError):
                drivers = (own for own in spark.children() if str(launcher) in own.cmdline())
                memory = max([memory, *(own.memory_info().rss for own in drivers)])
                scratch = max(scratch, bytes_under(OUT / "pending"))
            time.sleep(0.3)
    if spark.returncode:
        raise SystemExit(f"the job failed: see {log.name}")
    return memory, scratch


def main() -> None:
    print("| Job | Source | Rows | Seconds | Shuffled a row | Scratch a row | Driver's Python MB |")
    for job, made in SOURCES:
        source = elsewhere(made)
        for folder in (OUT, EVENTS):
            shutil.rmtree(folder, ignore_errors=True)
        EVENTS.mkdir()
        started, (memory, scratch) = time.monotonic(), peaks(job, source)
        rows = json.loads(next(OUT.glob("runs/*/summary.json")).read_bytes())["rows"]["input"]
        figures = rows, time.monotonic() - started, shuffled() / rows, scratch / rows, memory / 1e6
        print(f"| {job} | {source.name} |", *(f"{own:,.0f} |" for own in figures), flush=True)


if __name__ == "__main__":
    main()
